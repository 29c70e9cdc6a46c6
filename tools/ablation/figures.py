"""Grids of pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from elasticmvs.geometry.arrays import Array
from elasticmvs.native.structs import PART_RADIUS


def picture_grid(rows: Sequence[Sequence[Array]], titles: Sequence[str]) -> tuple[Figure, list[list[Axes]]]:
    """Pictures are BGR, or one channel from 0 to 1."""
    height, width = rows[0][0].shape[:2]
    figure = Figure((2.6 * len(titles), 2.6 * len(rows) * height / width + 0.3), layout="constrained")
    axes = [list(row) for row in figure.subplots(len(rows), len(titles), squeeze=False)]
    for pictures, row in zip(rows, axes, strict=True):
        for picture, cell in zip(pictures, row, strict=True):
            cell.imshow(picture[..., ::-1] if picture.ndim == 3 else picture, vmin=0, vmax=1, cmap="viridis")
            cell.set_axis_off()
    for title, cell in zip(titles, axes[0], strict=True):
        cell.set_title(title, fontsize=10)
    return figure, axes


def save(figure: Figure, path: Path, dpi: int = 100) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=dpi)
    print(f"Wrote {path}")


def part_of(vectors: Array, x: int, y: int) -> Array:
    mask: Array = np.linalg.norm(vectors - vectors[y, x], axis=-1) <= PART_RADIUS
    return mask


def highlighted(photo: Array, mask: Array, x: int, y: int) -> Array:
    """The mask in red, and a black cross on the chosen pixel."""
    picture = np.where(mask[..., None], photo // 2 + np.array([0, 0, 127], np.uint8), photo)
    picture[max(y - 1, 0) : y + 1, max(x - 6, 0) : x + 6] = picture[max(y - 6, 0) : y + 6, max(x - 1, 0) : x + 1] = 0
    return picture
