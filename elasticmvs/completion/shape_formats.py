"""A shape's points from a file of any of the formats that training takes."""

from pathlib import Path

import numpy as np

from elasticmvs.errors import ElasticMVSError, require_libraries
from elasticmvs.evaluation.cloud import checked_cloud
from elasticmvs.evaluation.shape_files import read_shapes
from elasticmvs.geometry.arrays import Array, length
from elasticmvs.io.ply_reader import PlyFile, read_positions


def read_surface(path: Path, count: int) -> Array:
    """A cloud's points, or `count` points spread over a mesh."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        shapes = read_shapes(path)
        if len(shapes) > 1:
            raise ElasticMVSError(f"{path}: holds {len(shapes)} shapes; training takes one per file")
        return shapes[0]
    if suffix == ".ply" and not PlyFile(path).has_faces:
        return read_positions(path)
    require_libraries(f"reading {path}", "mesh", "open3d")
    import open3d

    open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
    if suffix in (".pcd", ".xyz"):
        return checked_cloud(np.array(open3d.io.read_point_cloud(path, suffix[1:]).points), str(path))
    mesh, random = open3d.io.read_triangle_mesh(path), np.random.default_rng(0)
    corners = np.asarray(mesh.vertices)[np.asarray(mesh.triangles)]
    areas = length(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    if not 0 < areas.sum() < np.inf:
        raise ElasticMVSError(f"{path}: is no readable mesh, or has no surface")
    points: Array = (
        corners[random.choice(len(areas), count, p=areas / areas.sum())] * random.dirichlet([1] * 3, count)[..., None]
    ).sum(1)
    return points
