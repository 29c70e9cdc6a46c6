"""Joins a facet to a large plane that its own depths cannot tell it from. Many views place that plane better."""

from dataclasses import replace

import numpy as np

from elasticmvs.geometry.arrays import Array, dot, length
from elasticmvs.stereo.facets.choice import DEPTH_SAMPLES, Choice
from elasticmvs.stereo.facets.fit import closeness
from elasticmvs.stereo.facets.planes import Planes
from elasticmvs.stereo.facets.survey import Survey

LEAST_SHARE = 0.05  # of the surfels
THICKEST = 2.0  # times the scatter of the view's matches; a thicker plane is a slice of something curved
MOST_ERROR = 2.0  # times the thinnest plane's thickness; the matches' scatter is mostly along the rays
SQUARED = 1.5  # a plane turns to face an axis if its surfels' variance grows by less than this factor
ALIGNED = 0.99  # cosine between a facet's plane and one that it joins
JOINED, LEAST_JOINED = 3.5, 0.6  # errors within which a depth is on the plane, and the share of depths that must be
DEEPEST_SHEEN = 12.0  # errors by which a reflection may lie behind the plane


def squared_normals(large: Planes, axes: Array) -> Array:
    def variance(normals: Array) -> Array:
        return dot(normals, dot(large.scatters, normals[:, None]))

    nearest = axes[np.abs(large.normals @ axes.T).argmax(1)]
    return np.where((variance(nearest) < SQUARED * variance(large.normals))[:, None], nearest, large.normals)


def join(choice: Choice, survey: Survey, large: Planes, axes: Array, scatter: float, cell_angle: float) -> Choice:
    """`scatter` is that of the view's matches, in cells. So a rug joins its floor only where the depths are coarse."""
    usable = (large.shares > LEAST_SHARE) & (large.thickness < THICKEST * scatter)
    if not usable.any():
        return choice
    normals = squared_normals(large, axes)[usable]
    distances = dot(normals, large.centres[usable]) + 1e-30
    error = min(scatter, MOST_ERROR * large.thickness[usable].min())
    planes, errors_in_w = normals / distances[:, None], error * cell_angle / np.abs(distances)

    drawn = survey.members.draw(survey.weights, DEPTH_SAMPLES)
    off = (survey.rays[drawn] @ planes.T - survey.w[drawn][..., None]) / errors_in_w
    aligned = np.abs(choice.planes @ normals.T) > ALIGNED * length(choice.planes)[:, None]
    on_plane = closeness(off / JOINED).mean(1) * aligned
    best, joined = on_plane.argmax(1), on_plane.max(1) > LEAST_JOINED
    return replace(
        choice,
        planes=np.where(joined[:, None], planes[best], choice.planes),
        flat=choice.flat | joined,
        on_axis=choice.on_axis | joined,
        sheen=joined * DEEPEST_SHEEN * errors_in_w[best],
    )
