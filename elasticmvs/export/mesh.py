"""A run's cloud as a coloured mesh."""

from pathlib import Path

from elasticmvs.errors import ElasticMVSError, require_between, require_libraries
from elasticmvs.export.cloud import Cloud, colours_of
from elasticmvs.export.replacing import exported_files
from elasticmvs.io.ply import NORMAL, RGB, XYZ, columns, vertices_from, write_mesh
from elasticmvs.meshing.poisson import poisson_mesh

MOST_POINTS = 4_000_000


def export_mesh(run: Path, out: Path, depth: int | None = None) -> Path:
    """`depth` is that of the octree."""
    cloud = Cloud(run)
    cloud.require_normals("a mesh")
    require_between("depth", depth, 4, 14)
    if out.suffix.lower() != ".ply":
        raise ElasticMVSError(f"{out}: a mesh is written as .ply")
    require_libraries("export mesh", "mesh", "open3d")
    with exported_files(out.parent, out.name) as place:
        vertices = cloud.sample(MOST_POINTS)
        try:
            mesh = poisson_mesh(columns(vertices), columns(vertices, NORMAL), colours_of(vertices), depth)
        except ElasticMVSError as error:
            raise ElasticMVSError(f"{cloud.path}: {error}") from None
        corners = vertices_from({XYZ: mesh.positions, NORMAL: mesh.normals, RGB: mesh.colours})
        write_mesh(place / out.name, corners, mesh.triangles)
    return out
