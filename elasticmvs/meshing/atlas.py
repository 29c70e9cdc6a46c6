"""Packing charts into the pages of an atlas, by xatlas, and finding each texel's place on the mesh."""

from dataclasses import dataclass

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.meshing.charts import Charts
from elasticmvs.meshing.mesh import Mesh

PAGE_TEXELS = 7_000_000  # of charts; with the gaps between them, a page is about 4096 texels a side
BLOCK = 4  # texels. Charts are packed on a grid of these, which is fast and leaves a gap of two or more.
GUTTER = 3  # texels by which a chart's colours run on past its outline
BATCH = 1 << 18  # texels


@dataclass(frozen=True, eq=False)
class Layout:
    """Of one page."""

    faces: Array  # (m,) of the mesh
    vertices: Array  # (n,) of the mesh; one on the outline of several charts comes once for each
    triangles: Array  # (m, 3): places among those
    uv: Array  # (n, 2), from 0 to 1, from the bottom left corner, as in OBJ
    width: int
    height: int


@dataclass(frozen=True, eq=False)
class Texels:
    """Those of a page that lie on a chart or in its gutter."""

    places: Array  # (n,): flat indices in the page
    faces: Array  # (n,) of the mesh
    positions: Array  # (n, 3) float32


def pages_of(charts: Charts, order: Array, most: int) -> tuple[list[Array], float]:
    """The faces of each page, with the charts taken by `order` (charts,), and the scale that fits `most` pages."""
    scale = min(np.sqrt(most * PAGE_TEXELS / charts.areas.sum()), 1)
    ranks = np.argsort(order, kind="stable")
    count, before = min(np.ceil(charts.areas.sum() / PAGE_TEXELS), most), np.zeros(len(ranks))
    before[ranks] = (charts.areas[ranks].cumsum() - charts.areas[ranks] / 2) / charts.areas.sum()
    pages = np.minimum(before * count, count - 1).astype(int)[charts.of_face]
    return [np.flatnonzero(pages == page) for page in np.unique(pages)], float(scale)


def packed(mesh: Mesh, charts: Charts, faces: Array, scale: float) -> Layout:
    import xatlas

    keys = charts.of_face[faces, None].astype(np.int64) * len(mesh.positions) + mesh.triangles[faces]
    keys, first, triangles = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    atlas, options = xatlas.Atlas(), xatlas.PackOptions()
    options.texels_per_unit, options.padding = scale / BLOCK, 1
    flat = charts.corners[faces].reshape(-1, 2)[first].astype(np.float32)
    atlas.add_uv_mesh(flat, triangles.reshape(-1, 3).astype(np.uint32), charts.of_face[faces, None].astype(np.uint32))
    atlas.generate(pack_options=options)
    origins, triangles, uv = atlas.get_mesh(0)
    return Layout(faces, keys[origins] % len(mesh.positions), triangles, uv, BLOCK * atlas.width, BLOCK * atlas.height)


def texels_of(mesh: Mesh, layout: Layout) -> Texels:
    corners = layout.uv[layout.triangles].astype(float) * [layout.width, -layout.height] + [-0.5, layout.height - 0.5]
    sides = corners[:, 1:] - corners[:, :1]
    # Larger faces are drawn last and win the gutters: a sliver's plane would be carried far.
    order = np.argsort(np.abs(np.linalg.det(sides)), kind="stable")
    ranks = np.zeros((layout.height, layout.width), np.float32)
    for rank, outline in enumerate(np.rint(256 * corners[order]).astype(np.int32), 1):
        cv2.fillConvexPoly(ranks, outline, rank, cv2.LINE_8, 8)
    for _ in range(GUTTER):
        ranks = np.where(ranks > 0, ranks, cv2.dilate(ranks, np.ones((3, 3), np.uint8)))
    places = np.flatnonzero(ranks).astype(np.int32)
    faces = order.astype(np.int32)[ranks.take(places).astype(np.int32) - 1]

    # position = centroid + (texel - middle) @ slopes
    ends, across = mesh.positions[mesh.triangles[layout.faces]], sides.transpose(0, 2, 1)
    slopes = np.linalg.solve(across @ sides + 1e-4 * np.eye(2), across @ (ends[:, 1:] - ends[:, :1]))
    table = np.column_stack([corners.mean(1), ends.mean(1), slopes.reshape(-1, 6)]).astype(np.float32).T.copy()
    positions = np.empty((len(places), 3), np.float32)
    for batch in (slice(first, first + BATCH) for first in range(0, len(places), BATCH)):
        own, (y, x) = table.take(faces[batch], axis=1), np.divmod(places[batch], layout.width)
        right, down = x.astype(np.float32) - own[0], y.astype(np.float32) - own[1]
        positions[batch] = (own[2:5] + right * own[5:8] + down * own[8:]).T
    return Texels(places, layout.faces.astype(np.int32)[faces], positions)
