"""A coloured mesh from a run's cloud: Open3D's Poisson reconstruction, trimmed to where there are points."""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from elasticmvs.errors import ElasticMVSError, require_between, require_libraries
from elasticmvs.io.files import appearing_whole, require_free
from elasticmvs.io.ply import NORMAL, RGB, columns
from elasticmvs.io.ply_reader import read_vertices
from elasticmvs.run.folder import finished_cloud

MOST_POINTS, LEAST_POINTS = 4_000_000, 100
NEIGHBOURS, SUPPORT = 8, 1.5  # a vertex stays within this many times its nearest point's distance to that neighbour


def export_mesh(run: Path, out: Path, depth: int | None = None) -> Path:
    """`depth` is that of the octree. By default its cells are about twice the points' spacing, up to depth 11."""
    cloud = finished_cloud(run)
    require_between("depth", depth, 4, 14)
    if out.suffix.lower() != ".ply":
        raise ElasticMVSError(f"{out}: a mesh is written as .ply")
    require_free(out)
    require_libraries("export mesh", "mesh", "open3d")
    import open3d

    vertices = read_vertices(cloud, MOST_POINTS)
    if len(vertices) < LEAST_POINTS:
        raise ElasticMVSError(f"{cloud}: {len(vertices)} points are too few for a mesh")
    # The solver works in float32, and a few far points would take most of its octree.
    positions = columns(vertices)
    low, high = np.percentile(positions, [1, 99], axis=0)
    middle, side = (low + high) / 2, (high - low).max()
    near = (np.abs(positions - middle) <= side).all(1)
    vertices, positions = vertices[near], (positions[near] - middle) / side
    tree = KDTree(positions, balanced_tree=False)
    spacing = np.median(tree.query(positions[:: len(positions) // 5000 + 1], [NEIGHBOURS])[0]) / 1.6
    extent = 1.1 * np.ptp(positions, axis=0).max()
    depth = depth or int(np.clip(np.round(np.log2(extent / (2 * spacing + 1e-12))), 5, 11))

    points = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(positions))
    points.normals = open3d.utility.Vector3dVector(columns(vertices, NORMAL))
    points.colors = open3d.utility.Vector3dVector(columns(vertices, RGB) / 255)
    with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
        mesh = open3d.geometry.TriangleMesh.create_from_point_cloud_poisson(points, depth)[0]
        cell, corners = extent / 2**depth, np.asarray(mesh.vertices)
        gaps, nearest = tree.query(corners, distance_upper_bound=max(3 * cell, 10 * spacing), workers=-1)
        reach = tree.query(positions[nearest.clip(max=len(positions) - 1)], [NEIGHBOURS], workers=-1)[0][:, 0]
        mesh.remove_vertices_by_mask(gaps > np.maximum(SUPPORT * reach, cell))
        mesh.remove_unreferenced_vertices()
        if not len(mesh.triangles):
            raise ElasticMVSError(f"{cloud}: the points support no surface")
        mesh.compute_vertex_normals()
        mesh.vertex_colors = open3d.utility.Vector3dVector(np.asarray(mesh.vertex_colors).clip(0, 1))
        mesh.vertices = open3d.utility.Vector3dVector(np.asarray(mesh.vertices) * side + middle)
        with appearing_whole(out) as unfinished:
            if not open3d.io.write_triangle_mesh(unfinished, mesh):
                raise ElasticMVSError(f"{out}: could not be written")
    return out
