"""Generated training scenes. Each is textured all over, so that PatchMatch can label it, and has twins: the same
views in everyday materials, with plain surfaces, for the network to learn from. No true depth is written.
"""

import colorsys
import multiprocessing
from functools import partial
from pathlib import Path

import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.geometry.camera import Camera
from elasticmvs.io.files import write_whole
from elasticmvs.io.images import write_image
from elasticmvs.native.threads import usable_cores
from elasticmvs.synthetic.layouts import Layout, Role, room, table_top, triple
from elasticmvs.synthetic.materials import Material
from elasticmvs.synthetic.render import Exposure, World, look_at
from elasticmvs.synthetic.scenes import write_cam_file, write_scene
from elasticmvs.synthetic.shapes import Triple

WIDTH, HEIGHT, TWINS = 320, 240, 3
RIG = np.array([[0, 0, 0.4], [-1, 0, -0.3], [1, 0.2, -0.3]])  # camera positions, in baselines
PLAIN_SHARE: dict[Role, float] = {
    "wall": 0.8,
    "floor": 0.25,
    "picture": 0,
    "furniture": 0.6,
    "object": 0.5,
    "backdrop": 1,
}


def random_colour(random: np.random.Generator, pale: bool = False) -> Triple:
    saturation = random.uniform(0, 0.2 if pale or random.random() < 0.35 else 0.9)
    return colorsys.hsv_to_rgb(random.random(), saturation, random.uniform(0.35 if pale else 0.04, 0.85))


def everyday_material(random: np.random.Generator, role: Role, colour: Triple, pixel: float) -> Material:
    """`pixel` is about the size of a pixel on the surface."""
    gloss = random.uniform(0, 0.5) * (role != "wall" and random.random() < 0.3)
    if role == "backdrop":
        return Material(triple([random.uniform(0, 1.1) ** 2] * 3) if random.random() < 0.6 else colour, glows=True)
    grain = pixel * np.exp(random.uniform(0, 2.5))
    if random.random() < PLAIN_SHARE[role]:
        return Material(colour, random.uniform(0, 0.07) * random.integers(2), grain, gloss=gloss)
    kind, other = random.random(), random_colour(random)
    if kind < (0.6 if role == "picture" else 0.15):
        return Material(colour, random.uniform(0.5, 1), 2 * grain, "blotches", other, gloss)
    if kind > 0.87:
        return Material(colour, random.uniform(0.2, 1), grain, "tiles", other, gloss)
    streaks = random.permutation([1, 1, 12 if random.random() < 0.4 else 1])
    return Material(colour, random.uniform(0.1, 0.7), triple(grain * streaks), gloss=gloss)


def everyday_materials(layout: Layout, pixel: float) -> list[Material]:
    """Many surfaces share the walls' paint, so that colour alone does not tell parts apart."""
    random = layout.random
    paint, per_group = random_colour(layout.random, pale=True), []
    for role in layout.roles:
        shared = random.random() < (0.85 if role == "wall" else 0.2)
        colour = (
            triple(np.multiply(paint, random.uniform(0.85, 1.15))) if shared else random_colour(random, role == "wall")
        )
        per_group.append(everyday_material(random, role, colour, pixel))
    return [per_group[group] for group in layout.groups]


def textured_materials(layout: Layout, pixel: float) -> list[Material]:
    """Each group has its own colour, which keeps the matching window off its neighbours."""
    colours = [colorsys.hsv_to_rgb(0.382 * group % 1, 0.7, 0.5) for group in range(len(layout.roles))]
    grains = [(5 if role == "backdrop" else 2.5) * pixel for role in layout.roles]
    return [Material(colours[group], 0.3, grains[group], glows=True) for group in layout.groups]


def random_scene(seed: int, width: int, height: int) -> tuple[Layout, World, float]:
    """The layout, its world in everyday materials, and a focal length."""
    random = np.random.default_rng(seed)
    layout, focal = table_top(random) if seed % 3 == 2 else room(random), width * random.uniform(0.7, 1.3)
    things = list(zip(layout.shapes, everyday_materials(layout, layout.scale / focal), strict=True))
    softness = layout.scale * random.uniform(0.07, 0.2)
    return layout, World(things, layout.lamp, ambient=random.uniform(0.35, 0.8), softness=softness), focal


def rig_cameras(layout: Layout, focal: float) -> list[Camera]:
    eyes = layout.eye + 0.085 * layout.scale * RIG
    return [look_at(triple(eye), layout.target, focal, WIDTH, HEIGHT) for eye in eyes]


def write_training_scene(out: Path, seed: int) -> None:
    layout, world, focal = random_scene(seed, WIDTH, HEIGHT)
    folder, pixel = out / f"generated{seed:05d}", layout.scale / focal
    textured = textured_materials(layout, pixel)
    for index, camera in enumerate(rig_cameras(layout, focal)):
        exposure = Exposure(world, camera)
        write_image(folder / f"images/{index:08d}.png", exposure.paint(textured, layout.random))
        for twin in range(TWINS):
            photo = exposure.paint(everyday_materials(layout, pixel), layout.random)
            write_image(folder / f"twins/{index:08d}/{twin}.png", photo)
        write_cam_file(folder / f"cams/{index:08d}_cam.txt", camera, (0.25 * layout.scale, 3.5 * layout.scale))
    write_whole(folder / "pair.txt", b"3\n0\n2 1 1 2 1\n1\n2 0 1 2 1\n2\n2 0 1 1 1\n")


def write_test_scene(folder: Path, seed: int, width: int, views: int) -> list[Array]:
    """A scene in everyday materials, seen along a zigzag. Returns the exact depth maps."""
    height = width * 3 // 4
    layout, world, focal = random_scene(seed, width, height)
    offsets = [(x, 0, 0.3 * (-1) ** k) for k, x in enumerate(np.linspace(-2, 2, views))]
    eyes = layout.eye + 0.085 * layout.scale * np.array(offsets)
    return write_scene(folder, world, [look_at(triple(eye), layout.target, focal, width, height) for eye in eyes], seed)


def generate(out: Path, count: int = 240, first_seed: int = 0) -> None:
    """Render rooms and table tops to train on.

    Args:
        out: The folder that gets one folder per scene.
        count: How many scenes.
        first_seed: The seed of the first; the others count up from it.
    """
    with multiprocessing.get_context("spawn").Pool(min(usable_cores(), count)) as pool:
        pool.map(partial(write_training_scene, out), range(first_seed, first_seed + count), chunksize=1)
