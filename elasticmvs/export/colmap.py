"""A run as a dense workspace of COLMAP's, or as the start for a Gaussian splatting trainer."""

import shutil
import struct
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from scipy.spatial.transform import Rotation

from elasticmvs.fusion.fuse import Fusion
from elasticmvs.fusion.points import Points, vertices_of
from elasticmvs.geometry.arrays import Array, unit_length
from elasticmvs.geometry.thinning import thinned_to
from elasticmvs.io.config import read_options
from elasticmvs.io.files import appearing_whole, require_free
from elasticmvs.io.maps import write_colmap_map
from elasticmvs.io.ply import NORMAL, RGB, XYZ, columns, vertices_from, write_ply
from elasticmvs.io.ply_reader import read_vertices
from elasticmvs.native.backend import cpu_backend
from elasticmvs.native.threads import usable_cores
from elasticmvs.options import Options
from elasticmvs.run import folder
from elasticmvs.run.finish import fusion_of, needs_doubles
from elasticmvs.run.maps import StoredMaps
from elasticmvs.run.record import StoredView, read_views
from elasticmvs.run.workspace import Workspace

SPARSE_POINTS_PER_VIEW = 500  # COLMAP's fusion finds the overlapping views through them
PINHOLE = 1


def photo_name(view: StoredView) -> str:
    return view.name + ".jpg"


def copy_photos(maps: StoredMaps, images: Path) -> None:
    for index, view in enumerate(maps.views):
        (images / photo_name(view)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(maps.path("colour", index), images / photo_name(view))


def write_model(sparse: Path, views: Sequence[StoredView], vertices: Array, tracks: Sequence[Sequence[int]]) -> None:
    """Binary. Ids count from 1 in the views' order, so a view's place among the registered images is its own."""
    positions, colours = columns(vertices), columns(vertices, RGB, np.uint8)
    seen: list[list[int]] = [[] for _ in views]
    sparse.mkdir(parents=True)
    with (sparse / "points3D.bin").open("wb") as file:
        file.write(struct.pack("<Q", len(positions)))
        for point, (position, colour, track) in enumerate(
            zip(positions.tolist(), colours.tolist(), tracks, strict=True)
        ):
            file.write(struct.pack("<Q3d3BdQ", point + 1, *position, *colour, 0, len(track)))
            for index in track:
                file.write(struct.pack("<II", index + 1, len(seen[index])))
                seen[index].append(point)
    with (sparse / "cameras.bin").open("wb") as cameras, (sparse / "images.bin").open("wb") as images:
        for file in (cameras, images):
            file.write(struct.pack("<Q", len(views)))
        for number, (view, own) in enumerate(zip(views, seen, strict=True), 1):
            camera, (fx, fy, cx, cy) = view.camera, view.camera.pinhole
            cameras.write(
                struct.pack("<IiQQ4d", number, PINHOLE, camera.width, camera.height, fx, fy, cx + 0.5, cy + 0.5)
            )
            rotation = Rotation.from_matrix(camera.cam_from_world[:3, :3])
            pose = *np.roll(rotation.as_quat(), 1), *rotation.apply(-camera.centre)
            images.write(struct.pack("<I7dI", number, *pose, number) + photo_name(view).encode() + b"\0")
            sightings = np.empty(len(own), [("pixel", "<f8", 2), ("point", "<u8")])
            sightings["pixel"], sightings["point"] = camera.project(positions[own])[0] + 0.5, np.add(own, 1)
            images.write(struct.pack("<Q", len(own)) + sightings.tobytes())


def witnesses_of(fusion: Fusion, index: int, positions: Array) -> Array:
    """(n, 1 + neighbours): the views whose depth agrees with each point of a view, and -1 for the others."""
    found = np.full((len(positions), 1 + len(fusion.neighbours[index])), index, np.int32)
    for column, other in enumerate(fusion.neighbours[index], 1):
        camera = fusion.cameras[other]
        pixels, depth = camera.project(positions)
        x, y = np.rint(pixels).clip(0, [camera.width - 1, camera.height - 1]).astype(int).T
        agrees = np.abs(fusion.agreed(other)[y, x] - depth) < fusion.options.max_depth_error * depth
        found[:, column] = np.where(
            agrees & (np.abs(pixels[:, 0] - x) <= 0.5) & (np.abs(pixels[:, 1] - y) <= 0.5), other, -1
        )
    return found


def write_fused(place: Path, fusion: Fusion, precise: bool) -> tuple[Array, list[list[int]]]:
    """Writes fused.ply and fused.ply.vis, and returns a sample of the points with the views that see them."""
    sample: list[Array] = []
    tracks: list[list[int]] = []

    def describe(index: int, points: Points) -> tuple[Array, Array]:
        return vertices_of(points, precise), witnesses_of(fusion, index, points.positions)

    def batches(visibility: BinaryIO) -> Iterator[Array]:
        for vertices, witnesses in fusion.points(describe):
            counted = np.column_stack([(witnesses >= 0).sum(1), witnesses])
            visibility.write(counted[counted >= 0].astype("<u4").data)
            chosen = np.flatnonzero(counted[:, 0] > 1)[:: len(vertices) // SPARSE_POINTS_PER_VIEW + 1]
            sample.append(vertices[chosen])
            tracks.extend([view for view in row if view >= 0] for row in witnesses[chosen].tolist())
            yield vertices

    fusion.find_agreement()
    with (place / "fused.ply.vis").open("wb") as visibility:
        visibility.seek(8)
        count = write_ply(place / "fused.ply", batches(visibility))
        visibility.seek(0)
        visibility.write(struct.pack("<Q", count))
    return np.concatenate(sample), tracks


def export_colmap(run: Path, out: Path) -> Path:
    folder.finished_cloud(run)
    require_free(out)
    maps, options = StoredMaps(run, read_views(run / folder.VIEWS)), read_options(run / folder.CONFIG, Options).fusion
    with appearing_whole(out) as place, tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as work:
        copy_photos(maps, place / "images")
        for index, view in enumerate(maps.views):
            depth = maps.depth(index) * (maps.confidence(index) >= options.min_confidence)
            normals = unit_length(maps.read("normal", index)[..., ::-1] - np.float32(127.5)) * (depth[..., None] > 0)
            write_colmap_map(place / f"stereo/depth_maps/{photo_name(view)}.geometric.bin", depth)
            write_colmap_map(place / f"stereo/normal_maps/{photo_name(view)}.geometric.bin", normals)
        names = list(map(photo_name, maps.views))
        (place / "stereo/fusion.cfg").write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
        (place / "stereo/patch-match.cfg").write_text(
            "".join(f"{name}\n__auto__, 20\n" for name in names), encoding="utf-8"
        )
        (place / "stereo/consistency_graphs").mkdir()
        fusion = fusion_of(maps, "", options, Workspace(Path(work), cpu_backend(usable_cores())))
        write_model(place / "sparse", maps.views, *write_fused(place, fusion, needs_doubles(maps.views)))
    return out


def export_splat(run: Path, out: Path, points: int) -> Path:
    cloud = folder.finished_cloud(run)
    require_free(out)
    maps, vertices = StoredMaps(run, read_views(run / folder.VIEWS)), read_vertices(cloud, 20 * points)
    vertices = vertices[thinned_to(columns(vertices), points)]
    with appearing_whole(out) as place:
        copy_photos(maps, place / "images")
        write_model(place / "sparse/0", maps.views, vertices, [()] * len(vertices))
        kept: list[tuple[str, ...]] = [XYZ, NORMAL, RGB]
        groups = {names: columns(vertices, names, vertices.dtype[names[0]].type) for names in kept}
        write_ply(place / "sparse/0/points3D.ply", [vertices_from(groups)])
    return out
