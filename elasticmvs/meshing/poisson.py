"""Open3D's screened Poisson reconstruction, trimmed to where there are points."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array, length

LEAST_POINTS = 100
NEIGHBOURS, SUPPORT = 8, 1.5  # a vertex stays within this many times its nearest point's distance to that neighbour


@dataclass(frozen=True, eq=False)
class Mesh:
    positions: Array  # (n, 3) float64
    normals: Array  # (n, 3) float32
    colours: Array  # (n, 3) uint8 RGB
    triangles: Array  # (m, 3) int32, anticlockwise from the side of the normals


def poisson_mesh(positions: Array, normals: Array, colours: Array, depth: int | None = None) -> Mesh:
    """From points (n, 3), their normals and uint8 colours. Raises ElasticMVSError if they support no surface.

    `depth` is that of the octree. By default its cells are about twice the points' spacing, up to depth 11.
    """
    import open3d

    oriented = np.isfinite(normals).all(1) & (length(normals) > 0)
    if oriented.sum() < LEAST_POINTS:
        raise ElasticMVSError(f"{oriented.sum()} points with a normal are too few for a mesh")
    # The solver works in float32, and a few far points would take most of its octree.
    low, high = np.percentile(positions[oriented], [1, 99], axis=0)
    middle, side = (low + high) / 2, (high - low).max()
    if not side:
        raise ElasticMVSError("the points all lie in one place")
    kept = oriented & (np.abs(positions - middle) <= side).all(1)
    positions = (positions[kept] - middle) / side
    tree = KDTree(positions, balanced_tree=False)
    spacing = np.median(tree.query(positions[:: len(positions) // 5000 + 1], [NEIGHBOURS])[0]) / 1.6
    extent = 1.1 * np.ptp(positions, axis=0).max()
    depth = depth or int(np.clip(np.round(np.log2(extent / (2 * spacing + 1e-12))), 5, 11))

    points = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(positions))
    points.normals = open3d.utility.Vector3dVector(normals[kept].astype(float))
    points.colors = open3d.utility.Vector3dVector(colours[kept] / 255)
    with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
        mesh = open3d.geometry.TriangleMesh.create_from_point_cloud_poisson(points, depth)[0]
        mesh.remove_vertices_by_mask(unsupported(np.asarray(mesh.vertices), tree, spacing, extent / 2**depth).tolist())
        mesh.remove_unreferenced_vertices()
        if not len(mesh.triangles):
            raise ElasticMVSError("the points support no surface")
        mesh.compute_vertex_normals()
    return Mesh(
        np.asarray(mesh.vertices) * side + middle,
        np.array(mesh.vertex_normals, np.float32),
        np.rint(255 * np.asarray(mesh.vertex_colors).clip(0, 1)).astype(np.uint8),
        np.array(mesh.triangles, np.int32),
    )


def unsupported(vertices: Array, points: KDTree, spacing: float, cell: float) -> Array:
    """Whether each vertex (n, 3) lies too far from the points, for their density there."""
    gaps, nearest = points.query(vertices, distance_upper_bound=max(3 * cell, 10 * spacing), workers=-1)
    reach = points.query(points.data[nearest.clip(max=points.n - 1)], [NEIGHBOURS], workers=-1)[0][:, 0]
    too_far: Array = gaps > np.maximum(SUPPORT * reach, cell)
    return too_far
