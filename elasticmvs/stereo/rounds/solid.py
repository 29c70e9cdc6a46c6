"""A ball or a column in the reference camera's frame: the points at one distance from a centre or from an axis."""

from dataclasses import dataclass

import numpy as np

from elasticmvs.geometry.arrays import Array, dot, length, unit_length

SAMPLES = 32  # along an outline; the first half lies opposite the second


@dataclass(frozen=True, eq=False)
class Solid:
    centre: Array
    radius: float
    axis: Array  # a column's, of unit length; zeros for a ball
    half_length: float = 0.0

    @property
    def is_ball(self) -> bool:
        return not self.axis.any()

    @property
    def stations(self) -> Array:
        """Per sample: how far along the axis it lies."""
        return np.tile(np.linspace(-self.half_length, self.half_length, SAMPLES // 2), 2)

    def across(self, vectors: Array) -> Array:
        """Without their part along the axis."""
        across: Array = vectors - (vectors @ self.axis)[..., None] * self.axis
        return across

    def limb_normals(self, eyes: Array) -> Array:
        """(..., SAMPLES, 3): the normals where the rays from the eyes (..., 3) graze it."""
        away = self.across(self.centre - eyes)
        sine, away = np.minimum(self.radius / (length(away) + 1e-30), 1)[..., None, None], unit_length(away)
        if self.is_ball:
            first, angles = unit_length(np.cross(away, [0.01, 1, 0.02])), np.arange(SAMPLES) * (2 * np.pi / SAMPLES)
            sideways = np.column_stack([np.cos(angles), np.sin(angles)]) @ np.stack([first, np.cross(away, first)], -2)
        else:
            sideways = np.repeat([[1], [-1]], SAMPLES // 2, 0) * np.cross(self.axis, away)[..., None, :]
        normals: Array = np.sqrt(1 - sine**2) * sideways - sine * away[..., None, :]
        return normals

    def points_at(self, normals: Array) -> Array:
        """Of the samples that have these normals."""
        points: Array = self.centre + self.stations[:, None] * self.axis + self.radius * normals
        return points

    def hit(self, rays: Array) -> tuple[Array, Array]:
        """The point where each ray enters it, as if a column had no ends, and the normal. Both are NaN for a miss."""
        across, centre = self.across(rays), self.across(self.centre)
        squares, halfway = dot(across, across) + 1e-30, across @ centre
        discriminant = halfway**2 - squares * (centre @ centre - self.radius**2)
        points = rays * ((halfway - np.sqrt(np.where(discriminant > 0, discriminant, np.nan))) / squares)[:, None]
        return points, self.across(points - self.centre) / self.radius
