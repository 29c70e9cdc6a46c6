"""Cutting a Poisson surface back to what the cameras saw."""

from collections.abc import Callable

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.meshing.mesh import Mesh, smoothed
from elasticmvs.meshing.samples import Samples
from elasticmvs.meshing.views import Views, for_each, nearest_pixels
import os
P=lambda k,d: float(os.environ.get(k,d))

# Lengths and areas are in the local spacing of the samples.
SUPPORT = P('SUPPORT',1.0)  # how far the surface reaches beyond its samples
LARGEST_HOLE = P('HOLE',400)  # area
SMALLEST_PIECE = P('PIECE',50)  # area
SAME_SURFACE = 0.02  # share of the depth; a view whose depth lies farther behind a vertex sees through it


def seen_through(points: Array, slack: Array, views: Views, report: Callable[[float], None]) -> Array:
    """Whether more views see through each point (n, 3) than see it, and at least two. It may be `slack` (n,) off."""

    def votes_of(index: int) -> tuple[Array, Array]:
        camera, depth_map = views.cameras[index], views.trusted_depth(index)
        pixels, depth = camera.project(points)
        inside, cells = nearest_pixels(camera, pixels, depth)
        depth = depth[inside]
        margin = np.maximum(SAME_SURFACE * depth, slack[inside])
        # The nearest depth around the pixel, since an outline is a pixel or two off.
        through = cv2.erode(depth_map, np.ones((5, 5), np.uint8)).take(cells) > depth + margin
        return inside[through], inside[np.abs(depth_map.take(cells) - depth) < margin]

    against, balance = np.zeros(len(points), np.int32), np.zeros(len(points), np.int32)
    for done, (through, agreeing) in enumerate(for_each(votes_of, range(len(views.cameras))), 1):
        against[through] += 1
        balance[agreeing] += 1
        report(done / len(views.cameras))
    return (against >= P('AGAINST',2)) & (against > balance)


def trimmed(mesh: Mesh, samples: Samples, views: Views, report: Callable[[float], None]) -> Mesh:
    """Keeps the faces near samples and those across small holes, unless the views see through them or they are specks."""
    distances, nearest = samples.nearest(mesh.positions)
    # A stray sample has a wide spacing, which must not support a wide surface; nor must a coarse octree lose its faces.
    sides = np.sqrt(2 * np.bincount(mesh.triangles.ravel(), mesh.areas.repeat(3)) / np.bincount(mesh.triangles.ravel()))
    spacing = np.maximum(samples.spacing[nearest], np.quantile(sides, 0.25))
    gaps = smoothed(np.minimum(distances / spacing, 3 * SUPPORT)[:, None], mesh.edges, 2)[:, 0]
    areas = mesh.areas / spacing[mesh.triangles].mean(1) ** 2

    supported = gaps[mesh.triangles].mean(1) < SUPPORT
    regions = mesh.regions(supported)
    is_open = np.bincount(regions, mesh.is_border.reshape(-1, 3).any(1)) > 0
    kept = supported | ((np.bincount(regions, areas) < LARGEST_HOLE) & ~is_open)[regions]

    used = np.unique(mesh.triangles[kept])
    is_free = np.zeros(len(mesh.positions), bool)
    is_free[used] = seen_through(mesh.positions[used], spacing[used], views, report)
    kept &= is_free[mesh.triangles].sum(1) < 2

    regions = mesh.regions(kept)
    sizes = np.bincount(regions, areas * kept)
    return with_smooth_borders(mesh.with_faces(kept & (sizes >= min(SMALLEST_PIECE, sizes.max()))[regions]))


def with_smooth_borders(mesh: Mesh) -> Mesh:
    """A cut along whole faces leaves teeth."""
    return Mesh(smoothed(mesh.positions, mesh.edges[mesh.is_border], 1), mesh.triangles)
