"""Looks for a solid's outline in the photos."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array, length
from elasticmvs.geometry.camera import Camera

STEP = 0.5  # cells between the samples across an edge
CLEAR_EDGE = 5.0  # change of colour per cell at which an edge counts half


@dataclass(frozen=True, eq=False)
class Limbs:
    """Where an outline should lie, per view and sample."""

    cells: Array  # x and y
    outwards: Array  # the same, of unit length
    sizes: Array  # of a cell there, along the solid's normal
    inside: Array  # the photo


def clearness_of(slopes: Array) -> Array:
    clearness: Array = slopes**2 / (slopes**2 + CLEAR_EDGE**2)
    return clearness


class Photos:
    """The reference and then its sources, seen from the reference camera's frame."""

    def __init__(self, camera: Camera, links: Sequence[Array], colours: Sequence[Array], cell: int) -> None:
        there, back = np.array(links, float).swapaxes(0, 1)
        there[:, :2] /= cell
        self.turns, self.shifts = there[..., :3] @ camera.intrinsics, there[..., 3]
        self.eyes = back[..., 3] @ np.linalg.inv(camera.intrinsics).T
        self.colours, self.last = colours, np.array([image.shape[1::-1] for image in colours])[:, None] - 1

    def limbs(self, points: Array, normals: Array) -> Limbs:
        """Both are (views, n, 3)."""
        seen = points @ self.turns.swapaxes(1, 2) + self.shifts[:, None]
        depth, outwards = np.maximum(seen[..., 2:], 1e-30), (normals @ np.linalg.inv(self.turns))[..., :2]
        cells, scales = (seen[..., :2] / depth).clip(-1, self.last + 1), length(outwards)[..., None] + 1e-30
        margins = np.minimum(cells, self.last - cells)
        inside = (margins[..., 0] > 1) & (margins[..., 1] > 1) & (seen[..., 2] > 0)
        return Limbs(cells, outwards / scales, (depth * scales)[..., 0], inside)

    def profiles(self, limbs: Limbs, offsets: Array) -> Array:
        """(views, n, offsets, 4): the colours so many cells outside the limbs."""
        x, y = ((limbs.cells[..., k, None] + limbs.outwards[..., k, None] * offsets).astype(np.float32) for k in (0, 1))
        each = [
            cv2.remap(image, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            for image, across, down in zip(self.colours, x, y, strict=True)
        ]
        return np.array(each, np.float32)

    def clearness(self, limbs: Limbs) -> Array:
        """From 0 to 1: how clear an edge lies on each limb."""
        colours = self.profiles(limbs, np.array([-1.0, 1.0]))[..., :3]
        clearness: Array = clearness_of(length(colours[:, :, 1] - colours[:, :, 0]) / 2) * limbs.inside
        return clearness

    def edges(self, limbs: Limbs, reach: float) -> tuple[Array, Array]:
        """How many cells outside each limb the steepest edge within reach lies, and its clearness."""
        offsets = np.arange(-reach - 2 * STEP, reach + 2.5 * STEP, STEP)
        colours = self.profiles(limbs, offsets)[..., :3]
        slopes = length(colours[:, :, 2:] - colours[:, :, :-2]) / (2 * STEP)
        peak = slopes[..., 1:-1].argmax(2)[..., None]
        before, top, after = np.moveaxis(np.take_along_axis(slopes, peak + np.arange(3), 2), 2, 0)
        between = (0.5 * (after - before) / np.maximum(2 * top - before - after, 1e-3)).clip(-1, 1)
        is_peak = limbs.inside & (top >= np.maximum(before, after))
        return offsets[2 + peak[..., 0]] + STEP * between, clearness_of(top) * is_peak
