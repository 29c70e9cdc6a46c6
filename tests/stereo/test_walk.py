"""A walk along a street, in steps as long as the nearest depth, so that scale doubles between photos."""

import numpy as np
from helpers import columns, distance_to, read_cloud
from scipy.spatial import KDTree

from elasticmvs import reconstruct
from elasticmvs.synthetic.materials import Material
from elasticmvs.synthetic.render import World, look_at
from elasticmvs.synthetic.scenes import write_scene
from elasticmvs.synthetic.shapes import Box

STEP = 5.0
STREET = World(
    [
        (Box((0, 20, -1), (6, 30, 1)), Material((0.4, 0.45, 0.45), 0.3, 0.12)),
        (Box((-5, 20, 2.5), (1, 30, 2.5)), Material((0.1, 0.3, 0.6), 0.3, 0.12)),
        (Box((5, 20, 2.5), (1, 30, 2.5)), Material((0.6, 0.6, 0.6), 0.3, 0.12)),
        (Box((0, 51, 2.5), (6, 1, 2.5)), Material((0.2, 0.2, 0.5), 0.4, 0.5)),
    ],
    lamp=(0, 20, 30),
    backdrop=(0.9, 0.6, 0.4),
)


def test_road_and_walls_are_whole(tmp_path):
    eyes = [(0.2 * (-1) ** k, STEP * k, 1.6) for k in range(6)]
    write_scene(tmp_path, STREET, [look_at(eye, (0, eye[1] + 20, 1.6), 280, 384, 288) for eye in eyes])
    reconstruct(tmp_path, tmp_path / "run")
    points, random = columns(read_cloud(tmp_path / "run")), np.random.default_rng(0)
    assert np.mean(distance_to(STREET, points) < 0.1) > 0.97
    road = random.uniform([-4, 3 * STEP, 0], [4, 6 * STEP, 0], (2000, 3))
    wall = random.uniform([4, 3 * STEP, 0], [4, 6 * STEP, 4], (2000, 3))
    for surface in (road, wall):
        assert np.mean(KDTree(points).query(surface)[0] < 0.08) > 0.9
