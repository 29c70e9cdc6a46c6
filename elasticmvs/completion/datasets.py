"""Shapes to train on: generated ones, a folder of clouds or meshes, or the PCN layout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from elasticmvs.completion.frames import box_frame, principal_frame, resampled
from elasticmvs.completion.generated import VIEWS, generated_shape
from elasticmvs.completion.options import ShapeOptions
from elasticmvs.completion.shape_formats import read_surface
from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array, unit_length
from elasticmvs.io.files import child
from elasticmvs.native.threads import cached

SUFFIXES = (".ply", ".npy", ".pcd", ".xyz", ".obj", ".off", ".stl")
UNSEEN_SEED = 10**7  # generated shapes from here on are never trained on
VALIDATION_EVERY, LEAST_POINTS, LEAST_TARGET = 10, 16, 1024
CACHE_BYTES = 1 << 30


@dataclass(frozen=True, eq=False)
class Example:
    whole: Array  # (points, 3) float32
    partials: list[Array]

    @property
    def nbytes(self) -> int:
        return self.whole.nbytes + sum(partial.nbytes for partial in self.partials)


@dataclass(frozen=True)
class Shapes:
    count: int
    example: Callable[[int], Example]


def example_of(points: Array, partials: Sequence[Array], count: int, fit: bool = True) -> Example:
    """`fit` brings the shape into the unit cube."""
    enter, random = box_frame(points).enter if fit else partial(np.asarray, dtype=np.float32), np.random.default_rng(0)
    kept = [own[random.permutation(len(own))[:count]] for own in partials if len(own) >= LEAST_POINTS]
    return Example(enter(resampled(points, count, random)), [enter(own) for own in kept or [points[:count]]])


@cache
def generated_shapes(first_seed: int, count: int, points: int) -> Shapes:
    def example(index: int) -> Example:
        whole, seen = generated_shape(first_seed + index, points)
        return example_of(whole, [whole[own] for own in seen], points)

    return Shapes(count, cached(example, CACHE_BYTES, lambda found: found.nbytes))


def visible_points(points: Array, direction: Array) -> Array:
    """Those at the front of their cell in a coarse depth image: what a far camera sees of a cloud."""
    # With fewer points to a cell, some cells get none from the front, and the back shows through.
    axes, cells_per_side = np.linalg.svd(direction[None])[2], max(int(np.sqrt(len(points) / 20)), 4)
    depth, u, v = (box_frame(points).enter(points) @ (axes * np.sign(axes[0] @ direction)).T * cells_per_side).T
    cells = np.unique(np.floor(u) * 4096 + np.floor(v), return_inverse=True)[1]
    front = np.full(cells.max() + 1, np.inf)
    np.minimum.at(front, cells, depth)
    visible: Array = points[depth < front[cells] + 1.5]
    return visible


def shape_files(folder: Path) -> list[Path]:
    return [
        path for path in sorted(folder.rglob("*")) if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")
    ]


def stored_shapes(paths: Sequence[Path], points: int, partials: dict[Path, Path]) -> Shapes:
    """`partials` gives, for a file of the PCN layout, its partial clouds' path without a suffix."""

    def example(index: int) -> Example:
        path, random = paths[index], np.random.default_rng(index)
        whole = read_surface(path, 4 * points)
        if len(whole) < LEAST_POINTS or not np.ptp(whole, axis=0).any():
            raise ElasticMVSError(f"{path}: has under {LEAST_POINTS} points, or no extent")
        if path not in partials:
            whole = whole[random.permutation(len(whole))[: 8 * points]]
            return example_of(
                whole, [visible_points(whole, way) for way in unit_length(random.normal(size=(VIEWS, 3)))], points
            )
        stem = partials[path]
        if not (found := shape_files(stem) or list(filter(Path.exists, [stem.with_name(path.name)]))):
            raise ElasticMVSError(f"{stem}: holds no partial cloud of {path.name}")
        return example_of(whole, [read_surface(own, points) for own in found], points, fit=False)

    return Shapes(len(paths), cached(example, CACHE_BYTES, lambda found: found.nbytes))


def find_shapes(folders: Sequence[Path], options: ShapeOptions) -> tuple[Shapes, Shapes]:
    """Those to train on, and those to validate on."""
    points = max(options.points, LEAST_TARGET)
    if not folders:
        return generated_shapes(0, options.generated_shapes, points), generated_shapes(UNSEEN_SEED, 200, points)
    splits: tuple[list[Path], list[Path]] = [], []
    partials: dict[Path, Path] = {}
    for folder in folders:
        if not child(folder, "train/complete"):
            for number, path in enumerate(shape_files(folder), 1):
                splits[number % VALIDATION_EVERY == 0].append(path)
            continue
        for split, names in zip(splits, (["train/complete"], ["val/complete", "valid/complete"]), strict=True):
            if complete := child(folder, *names):
                split += (found := shape_files(complete))
                partials |= {
                    path: (complete.with_name("partial") / path.relative_to(complete)).with_suffix("") for path in found
                }
    if not splits[0]:
        raise ElasticMVSError(f"{folders[0]}: holds no clouds or meshes ({', '.join(SUFFIXES)})")
    return stored_shapes(splits[0], points, partials), stored_shapes(splits[1] or splits[0], points, partials)


def make_pair(example: Example, options: ShapeOptions, random: np.random.Generator) -> tuple[Array, Array]:
    """The encoder's input, and the target."""
    given = example.partials[random.integers(len(example.partials))] if options.task == "complete" else example.whole
    given = resampled(given, options.input_points, random)
    if not options.any_pose:
        return given, example.whole
    stretch = np.eye(3) + random.normal(0, 0.03, (3, 3))
    given = given @ stretch + random.normal(0, random.uniform(0, 0.005), given.shape)
    frame = principal_frame(given)
    return frame.enter(given), frame.enter(example.whole @ stretch)


def draw_pairs(shapes: Shapes, options: ShapeOptions, random: np.random.Generator) -> tuple[Array, Array]:
    pairs = [
        make_pair(shapes.example(int(k)), options, random) for k in random.integers(shapes.count, size=options.batch)
    ]
    return np.stack([given for given, _ in pairs]), np.stack([whole for _, whole in pairs])
