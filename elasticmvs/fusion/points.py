"""Fused points."""

from dataclasses import dataclass

from elasticmvs.geometry.arrays import Array
from elasticmvs.io.ply import NORMAL, RGB, XYZ, vertices_from


@dataclass(frozen=True, eq=False)
class Points:
    positions: Array  # (n, 3) float64, in the world
    normals: Array  # (n, 3) float32
    colours: Array  # (n, 3) uint8 RGB
    confidence: Array  # (n,) float32


def vertices_of(points: Points, precise: bool) -> Array:
    """`precise` keeps positions as doubles."""
    positions = points.positions.astype("<f8" if precise else "<f4", copy=False)
    return vertices_from(
        {XYZ: positions, NORMAL: points.normals, RGB: points.colours, ("confidence",): points.confidence}
    )
