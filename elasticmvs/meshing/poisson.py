"""Open3D's screened Poisson reconstruction (Kazhdan and Hoppe, 2013)."""

from typing import Any

import numpy as np

from elasticmvs.meshing.mesh import Mesh
from elasticmvs.meshing.samples import Samples

FINEST = 25  # percentile of the samples' spacing that the octree's cells follow; it is coarser where they are sparse
DEPTHS = 5, 13
SCREENING = 10  # the samples are means, so the surface is held closer to them than by the default of 2


def poisson_surface(samples: Samples, depth: int | None = None) -> Mesh:
    """The surface runs on beyond the samples, to the walls of the octree. `depth` is that of the octree."""
    import open3d

    low, high = samples.positions.min(0), samples.positions.max(0)
    middle, side, scale = (low + high) / 2, (high - low).max(), 1.1
    if not depth:  # the octree's cube grows until its cells have just the size that is wanted
        cells = np.clip(scale * side / np.percentile(samples.spacing, FINEST), *np.exp2(DEPTHS))
        depth = int(np.ceil(np.log2(cells)))
        scale *= 2**depth / cells
    elif depth < DEPTHS[0]:  # the solver fills that many levels, and warns at every cell if there are fewer
        depth, scale = DEPTHS[0], scale * 2 ** (DEPTHS[0] - depth)
    points = open3d.geometry.PointCloud(open3d.utility.Vector3dVector((samples.positions - middle) / side))  # float32
    points.normals = open3d.utility.Vector3dVector(samples.normals.astype(float))
    # 0.19, the last for Intel Macs, has no such argument.
    screening: dict[str, Any] = {} if open3d.__version__.startswith("0.19") else {"point_weight": SCREENING}
    with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
        mesh = open3d.geometry.TriangleMesh.create_from_point_cloud_poisson(points, depth, scale=scale, **screening)[0]
    positions, triangles = np.asarray(mesh.vertices) * side + middle, np.array(mesh.triangles)
    return Mesh(positions, triangles).with_faces(np.isfinite(positions).all(1)[triangles].all(1))
