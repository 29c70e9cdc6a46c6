"""Cutting a Poisson surface back to what the cameras saw."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from elasticmvs.geometry.arrays import Array, length
from elasticmvs.meshing.free_space import votes_on
from elasticmvs.meshing.mesh import Mesh, smoothed, sums_by
from elasticmvs.meshing.samples import Samples
from elasticmvs.meshing.views import Views

# In the samples' usual spacing:
SUPPORT = 0.6  # how far the surface reaches beyond its outermost samples
BRIDGE = 3  # half the width of the widest gap that it bridges
PIECE = 6  # side of a square; a loose piece of less area is a speck
# As shares of the side of the closest photo, whatever the budget:
LEAST_BRIDGE = 0.01
LARGEST_HOLE = 0.1  # side of a flat square
SMALLEST_OPENING = 0.015  # side of a square
LEAST_PIECE = 0.025


def closed(points: Array, gaps: Array, reach: Array, radius: Array) -> Array:
    """A morphological closing: whether no empty ball of that radius, centred on the surface, holds the point.

    `gaps` are the distances of the points (n, 3) to the samples. The balls end `reach` short of those.
    """
    centres, kept = np.flatnonzero((gaps > radius) & (gaps < 2 * radius)), gaps < radius
    if len(centres):
        doubtful = np.flatnonzero(kept & (gaps > reach))
        distances, nearest = KDTree(points[centres]).query(points[doubtful], eps=0.1, workers=-1)
        kept[doubtful] = distances > gaps[centres[nearest]] - reach[doubtful]
    return kept


def trimmed(mesh: Mesh, samples: Samples, views: Views | None, report: Callable[[float], None]) -> Mesh:
    """Keeps the faces near samples and across small gaps, unless the views see through them or they are specks."""

    def by_face(values: Array) -> Array:
        means: Array = values[mesh.triangles].mean(1)
        return means

    distances, nearest = samples.nearest(mesh.positions)
    # An octree that is coarser than the samples cannot come as close to them.
    spacing = np.maximum(samples.spacing[nearest], np.sqrt(2 * np.quantile(mesh.areas, 0.25)))
    is_free, extent = np.zeros(len(spacing), bool), np.full(len(spacing), np.inf)
    if views:
        votes = votes_on(mesh.positions, spacing, views, report)
        is_free, extent = votes.is_free, votes.extent
    is_framed = np.isfinite(extent)
    extent[~is_framed] = np.median(extent[is_framed]) if is_framed.any() else np.ptp(samples.positions, axis=0).max()
    # Where samples are sparser than the photos' pixels explain, they are strays, and support no wider a surface.
    usual = extent * np.median((spacing / extent)[distances <= np.maximum(spacing, distances.min())])
    gaps, extent, usual = by_face(smoothed(distances[:, None], mesh.edges, 2)[:, 0]), by_face(extent), by_face(usual)
    reach = SUPPORT * np.minimum(by_face(spacing), 1.3 * usual)
    kept = closed(mesh.centroids, gaps, reach, np.maximum(BRIDGE * usual, LEAST_BRIDGE * extent))

    regions, areas = mesh.regions(kept), mesh.areas / extent**2
    is_open = np.bincount(regions, mesh.is_border.reshape(-1, 3).any(1)) > 0
    # A flat patch is a safer guess than a bag or a skirt.
    flatness = length(sums_by(regions, mesh.area_vectors, len(is_open))) / (np.bincount(regions, mesh.areas) + 1e-300)
    kept |= ((np.bincount(regions, areas) < (LARGEST_HOLE * flatness**2) ** 2) & ~is_open)[regions]
    # A few faces that the views see through are a bump, and cutting them out would leave a pinhole.
    is_free = kept & (by_face(is_free) > 0.5)
    regions = mesh.regions(is_free)
    kept &= ~is_free | (np.bincount(regions, areas) < SMALLEST_OPENING**2)[regions]

    regions = mesh.regions(kept)
    supported = mesh.areas * (kept & (gaps < reach))  # Poisson blows a speck up into a bubble
    sizes = np.bincount(regions, supported / np.maximum(PIECE * usual, LEAST_PIECE * extent) ** 2)
    return with_smooth_borders(mesh.with_faces(kept & (sizes >= min(1, sizes.max()))[regions]))


def with_smooth_borders(mesh: Mesh) -> Mesh:
    """A cut along whole faces leaves teeth."""
    return Mesh(smoothed(mesh.positions, mesh.edges[mesh.is_border], 2), mesh.triangles)
