"""From photos of one side of an object to its completed cloud."""

from pathlib import Path

import numpy as np

from elasticmvs.completion.files import complete_file
from elasticmvs.completion.generated import FAMILIES, surface_of
from elasticmvs.evaluation.sets import score_shape
from elasticmvs.geometry.thinning import voxel_means
from elasticmvs.io.ply_reader import read_positions
from elasticmvs.pipeline import reconstruct
from elasticmvs.synthetic.layout import triple
from elasticmvs.synthetic.materials import Material
from elasticmvs.synthetic.render import World, look_at
from elasticmvs.synthetic.scenes import write_scene
from elasticmvs.synthetic.shapes import Box

OFFSETS = (0, 0), (0.4, 0.1), (-0.4, -0.1), (0.15, 0.35), (-0.15, -0.35)


def complete_from_one_side(folder: Path, seed: int, weights: Path) -> dict[str, list[float]]:
    """F at 2 and 3% against the whole object, before and after. Each cloud is thinned first, so that area counts."""
    random = np.random.default_rng(seed)
    solids = FAMILIES[seed % len(FAMILIES)](random)
    whole = surface_of(solids, 30_000, random)
    middle, size = (whole.min(0) + whole.max(0)) / 2, np.ptp(whole, axis=0).max()
    paint = Material((0.4, 0.45, 0.5), 0.6, 0.02 * size)
    wall = Box(triple(middle + size * np.array([0, 1.5, 0])), (30 * size, 0.001, 30 * size))
    eyes = middle + size * np.array([(1.1 + x, -2.2, 1.0 + z) for x, z in OFFSETS])
    cameras = [look_at(triple(eye), triple(middle), 420, 320, 240) for eye in eyes]
    write_scene(
        folder / "scene", World([(shape, paint) for shape in (*solids, wall)], triple(2 * eyes[0] - middle)), cameras
    )
    cloud = reconstruct(folder / "scene", folder / "run").cloud
    measured, _ = complete_file(
        cloud, folder / "whole.ply", weights, folder / "run", (*middle - 0.8 * size, *middle + 0.8 * size)
    )
    points = read_positions(folder / "whole.ply")
    scores = [score_shape(voxel_means(own, 0.025 * size), whole, with_emd=False) for own in (points[:measured], points)]
    return {"f2": [round(score.f2, 3) for score in scores], "f3": [round(score.f3, 3) for score in scores]}
