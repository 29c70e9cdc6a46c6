"""Fused points."""

from dataclasses import dataclass

from elasticmvs.geometry.arrays import Array


@dataclass(frozen=True, eq=False)
class Points:
    positions: Array  # (n, 3) float64, in the world
    normals: Array  # (n, 3) float32
    colours: Array  # (n, 3) uint8 RGB
    confidence: Array  # (n,) float32: the probability that it is right
    inferred: Array  # (n,) uint8: 1 if its depth rests on the planar prior
