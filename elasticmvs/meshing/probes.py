"""Points spread over the mesh, at which the photos are compared."""

from dataclasses import dataclass

import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.meshing.mesh import Mesh, directions, smoothed
from elasticmvs.meshing.samples import Samples

PER_SAMPLE, PER_VIEW, MOST = 1.5, 2000, 1_000_000
STRIDES = 0.7548776662, 0.5698402910  # of the sequence R2, which covers a square evenly


@dataclass(frozen=True, eq=False)
class Probes:
    faces: Array  # (n,), in order; every face has one
    positions: Array  # (n, 3) float32
    normals: Array  # (n, 3) float32, smoothed


def probes_on(mesh: Mesh, samples: Samples, views: int) -> Probes:
    """As dense as the samples, which follow the photos' pixels."""
    shares = mesh.areas / samples.spacing[samples.nearest(mesh.centroids)[1]] ** 2
    wanted = min(max(PER_SAMPLE * len(samples.positions), PER_VIEW * views), MOST)
    counts = np.maximum(np.rint(shares * (wanted / shares.sum())), 1).astype(np.intp)
    faces = np.arange(len(counts)).repeat(counts)
    ranks = np.arange(len(faces)) - (counts.cumsum() - counts)[faces]
    weights = (1 / 3 + ranks[:, None] * np.array(STRIDES)) % 1
    weights = np.where(weights.sum(1, keepdims=True) > 1, 1 - weights, weights)
    first, second, third = (mesh.positions[corner[faces]] for corner in mesh.triangles.T)
    positions = first + weights[:, :1] * (second - first) + weights[:, 1:] * (third - first)
    normals = directions(smoothed(mesh.area_vectors, mesh.adjacent_faces, 2))
    return Probes(faces, positions.astype(np.float32), normals.astype(np.float32)[faces])
