"""Generated training scenes. Each is textured all over, so that PatchMatch can label it, and has twins: the same
views in everyday materials, with plain surfaces, for the models to learn from. No true depth is written.
"""

import multiprocessing
from functools import partial
from pathlib import Path

import numpy as np

from elasticmvs.geometry.arrays import Array, unit_length
from elasticmvs.geometry.camera import Camera
from elasticmvs.io.images import write_image
from elasticmvs.native.threads import usable_cores
from elasticmvs.synthetic.layout import Layout, triple
from elasticmvs.synthetic.layouts import LAYOUTS, SKY
from elasticmvs.synthetic.paints import drifted, everyday_materials, textured_materials
from elasticmvs.synthetic.render import Exposure, World, look_at
from elasticmvs.synthetic.scenes import write_cam_file, write_scene

WIDTH, HEIGHT, VIEWS, TWINS = 384, 288, 6, 2
DEPTH_RANGE = 0.15, 1000.0  # times the layout's scale; it takes in the sky


def random_scene(seed: int, width: int, height: int) -> tuple[Layout, World, float]:
    """The layout, its world in everyday materials, and a focal length."""
    random = np.random.default_rng(seed)
    layout, focal = LAYOUTS[seed % len(LAYOUTS)](random), width * random.uniform(0.7, 1.4)
    things = list(zip(layout.shapes, everyday_materials(layout, layout.scale / focal), strict=True))
    softness = layout.scale * random.uniform(0.05, 0.2)
    return layout, World(things, layout.lamp, ambient=random.uniform(0.35, 0.85), softness=softness), focal


def rig_cameras(layout: Layout, focal: float) -> list[Camera]:
    """On a rail, or carried past the scene, around it or into it."""
    random, forward = layout.random, unit_length(np.subtract(layout.target, layout.eye))
    kind, steps = (
        random.random(),
        np.linspace(-1, 1, VIEWS)[:, None] * layout.scale * layout.stride * random.uniform(0.07, 0.24),
    )
    sideways = unit_length(np.cross(forward, [0, 0, 1]))
    heading = unit_length(sideways + (kind > 0.2) * random.normal(0, 1.2 if kind > 0.8 else 0.25) * forward * [1, 1, 0])
    shake = (kind > 0.2) * layout.scale * random.normal(0, [[[0.015]], [[0.06]]], (2, VIEWS, 3))
    eyes = layout.eye + steps * heading + shake[0]
    targets = (
        layout.target + shake[1] + steps * heading * (1 if kind < 0.2 else random.uniform(0, 1.5)) / layout.stride**4
    )
    return [look_at(triple(eye), triple(aim), focal, WIDTH, HEIGHT) for eye, aim in zip(eyes, targets, strict=True)]


def write_training_scene(out: Path, seed: int) -> None:
    layout, world, focal = random_scene(seed, WIDTH, HEIGHT)
    folder, (near, far) = out / f"generated{seed:05d}", np.multiply(DEPTH_RANGE, layout.scale).tolist()
    textured = textured_materials(layout, 1 / focal)
    twins = [everyday_materials(layout, layout.scale / focal) for _ in range(TWINS)]
    wind = SKY * layout.random.normal(0, 0.02, 3) * layout.random.integers(2)
    for index, camera in enumerate(rig_cameras(layout, focal)):
        exposure = Exposure(world, camera)
        write_image(folder / f"images/{index:08d}.png", exposure.paint(textured, layout.random))
        for number, materials in enumerate(twins):
            photo = exposure.paint([drifted(material, index * wind) for material in materials], layout.random)
            write_image(folder / f"twins/{index:08d}/{number}.png", photo)
        write_cam_file(folder / f"cams/{index:08d}_cam.txt", camera, (near, far))


def write_test_scene(folder: Path, seed: int, width: int, views: int) -> list[Array]:
    """A scene in everyday materials, seen along a zigzag. Returns the exact depth maps."""
    height = width * 3 // 4
    layout, world, focal = random_scene(seed, width, height)
    offsets = [(x, 0, 0.3 * (-1) ** k) for k, x in enumerate(np.linspace(-2, 2, views))]
    eyes = layout.eye + 0.085 * layout.scale * np.array(offsets)
    return write_scene(folder, world, [look_at(triple(eye), layout.target, focal, width, height) for eye in eyes], seed)


def generate(out: Path, count: int = 240, first_seed: int = 0) -> None:
    """Render rooms, table tops and streets to train on.

    Args:
        out: The folder that gets one folder per scene.
        count: How many scenes.
        first_seed: The seed of the first; the others count up from it.
    """
    with multiprocessing.get_context("spawn").Pool(min(usable_cores(), count)) as pool:
        pool.map(partial(write_training_scene, out), range(first_seed, first_seed + count), chunksize=1)
