"""Cutting a mesh into charts, each of which is flattened by a projection along one of six axes."""

from dataclasses import dataclass

import numpy as np

from elasticmvs.geometry.arrays import Array, dot
from elasticmvs.meshing.mesh import Mesh, adjacency, smoothed, sums_by
from elasticmvs.meshing.rays import Tracer

AXES = np.r_[np.eye(3), -np.eye(3)]
FRAMES = np.stack([np.roll(AXES, 1, 1), np.abs(np.roll(AXES, 2, 1)), AXES], -1)  # (6, 3, 3): columns u, v and the axis
LEAST_COSINE = 0.2  # between a face and its chart's axis
VOTES = 8  # rounds in which faces take the axis of those around them
LONGEST_SIDE = 1500  # texels, roughly
LAYERS = 3  # of overlap that are peeled off as charts; deeper faces become a chart each
# Barycentric places at which overlap is looked for: the middle, the corners and the edges.
TESTED = np.r_[np.full((1, 3), 1 / 3), 0.03 + 0.91 * np.eye(3), 0.485 - 0.455 * np.eye(3)]


@dataclass(frozen=True, eq=False)
class Charts:
    of_face: Array  # (faces,), from 0
    corners: Array  # (faces, 3, 2), in texels from the middle of the chart
    areas: Array  # (charts,), in texels


def axes_of(mesh: Mesh) -> Array:
    """(faces,): an axis that each face is turned towards, and that as many of its neighbours share as can."""
    cosines = (mesh.face_normals @ AXES.T).astype(np.float32)
    allowed, links = cosines > LEAST_COSINE, adjacency(mesh.adjacent_faces, len(cosines))
    votes = smoothed(cosines, mesh.adjacent_faces, 6)
    for _ in range(VOTES):
        taken = np.eye(6, dtype=np.float32)[np.where(allowed, votes, -9).argmax(1)]
        votes = links @ (taken + 0.2 * (links @ taken)) + 0.3 * taken + 0.5 * cosines
    axes: Array = np.where(allowed, votes, -9).argmax(1)
    return axes


def is_covered(corners: Array, charts: Array) -> Array:
    """Whether another face of its chart lies over each face. `corners` (faces, 3, 3) are u, v and the height."""
    count = charts.max() + 1
    low, high = np.full((count, 3), np.inf), np.full((count, 3), -np.inf)
    np.minimum.at(low, charts, corners.min(1))
    np.maximum.at(high, charts, corners.max(1))
    # Each chart gets a cell of a grid, so that one tracer serves all.
    cells = np.column_stack([*np.divmod(charts, int(np.sqrt(count)) + 1), 0 * charts])
    apart = (corners - low[charts, None]) * (0.9 / np.maximum(high - low, 1e-30).max(1))[charts, None, None] + cells[
        :, None
    ]
    points = TESTED @ apart
    tracer = Tracer(Mesh(apart.reshape(-1, 3), np.arange(3 * len(charts)).reshape(-1, 3)))
    step = np.array([0, 0, 1e-4])
    above, below = (tracer.cast(points + way, way)[1] for way in (step, -step))
    covered: Array = ((above >= 0) & (above != np.arange(len(above))[:, None])).any(1)
    covered[below[(below >= 0) & (below != np.arange(len(below))[:, None])]] = True  # a small face over a large one
    return covered


def charts_of(mesh: Mesh, resolution: Array) -> Charts:
    """`resolution` (faces,) is the texels per unit of length that each face should get."""
    axes = axes_of(mesh)
    corners = mesh.positions[mesh.triangles] @ FRAMES[axes]
    # A chart has one scale, so it spans no more than an octave.
    logs = smoothed(np.log2(resolution)[:, None], mesh.adjacent_faces, 10)[:, 0]
    octaves = np.rint(logs - np.median(logs))
    tiles = np.floor(corners.mean(1)[:, :2] * (np.exp2(octaves + np.median(logs)) / LONGEST_SIDE)[:, None])
    labels = axes + 6 * (octaves % 4 + 4 * (tiles[:, 0] % 64 + 64 * (tiles[:, 1] % 64)))
    charts, tested = mesh.regions(labels), np.arange(len(axes))
    for layer in range(LAYERS):
        if not (covered := is_covered(corners[tested], charts[tested])).any():
            tested = tested[:0]
            break
        # With the faces around them, so that the two layers' texels do not touch.
        touched = charts[tested, None].astype(np.int64) * len(mesh.positions) + mesh.triangles[tested]
        tested = tested[np.isin(touched, touched[covered]).any(1) if layer == 0 else covered]
        charts[tested] += charts.max() + 1
        charts = mesh.regions(charts)
    charts[tested] = charts.max() + 1 + np.arange(len(tested))
    charts = np.unique(charts, return_inverse=True)[1]

    areas = np.bincount(charts, mesh.areas * resolution**2)
    scales = np.sqrt(areas / np.bincount(charts, dot(mesh.area_vectors, AXES[axes])))
    middles = sums_by(charts, corners.mean(1)[:, :2], len(areas)) / np.bincount(charts)[:, None]
    return Charts(charts, (corners[..., :2] - middles[charts, None]) * scales[charts, None, None], areas)
