"""Gives the nodes of a round region the surface of its solid."""

from collections.abc import Sequence

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array, dot, length, unit_length
from elasticmvs.geometry.camera import Camera
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import Frame, Grid, fill_nodes, is_filled
from elasticmvs.stereo.maps import DepthMaps
from elasticmvs.stereo.rounds.edges import Photos
from elasticmvs.stereo.rounds.guess import guess_ball, guess_column
from elasticmvs.stereo.rounds.place import is_round, refine, search
from elasticmvs.stereo.rounds.regions import outline_of, round_regions
from elasticmvs.stereo.rounds.solid import Solid

GRAZING = 0.2  # cosine between a ray and the normal; a node's plane is no use nearer to the outline


def fill_rounds(
    frame: Frame, camera: Camera, nodes: Grid, maps: DepthMaps, colours: Sequence[Grid], far: float, backend: Backend
) -> Grid:
    """`maps` are those of the nodes, and `colours` those of the frame's sources. Nothing is put beyond `far`."""
    assert frame.embedding
    values, own, cell = backend.download(nodes.values), backend.download(frame.colours.values), frame.colours.step
    confidence = Grid(maps.confidence * ~is_filled(values), nodes.step)
    if not (regions := round_regions(backend.download(frame.embedding.values), own, confidence, cell)):
        return nodes
    links = [camera.link_to(camera), *(source.link for source in frame.sources)]
    photos = Photos(camera, links, [own, *(backend.download(grid.values) for grid in colours)], cell)
    for region in regions:
        rows, columns = nodes_in(Grid(region, cell), Grid(values, nodes.step))
        rays = camera.own_rays(columns * nodes.step, rows * nodes.step)
        outline = unit_length(camera.own_rays(*outline_of(region).T * cell))
        distances = length(rays) / values[rows, columns, 0]
        if len(rays) and (solid := find_solid(outline, float(np.median(distances)), photos, cell / camera.focal)):
            planes, on_solid = planes_on(solid, rays, camera)
            kept = on_solid & (planes[:, 0] * far > 1) & (planes[:, 0] * frame.near < 1)
            fill_nodes(values, (rows[kept], columns[kept]), planes[kept])
    return Grid(backend.upload(values), nodes.step)


def nodes_in(region: Grid, nodes: Grid) -> tuple[Array, Array]:
    """Their rows and columns."""
    left, top, width, height = (side * region.step // nodes.step for side in cv2.boundingRect(region.values))
    size = nodes.values.shape
    rows, columns = np.mgrid[top : min(top + height + 1, size[0]), left : min(left + width + 1, size[1])]
    inside = region.at(columns * nodes.step, rows * nodes.step) > 0
    return rows[inside], columns[inside]


def find_solid(outline: Array, distance: float, photos: Photos, cell_angle: float) -> Solid | None:
    """`outline` holds unit rays, and `distance` is about that of the surface."""
    for guesser in (guess_ball, guess_column):
        guess = guesser(outline, cell_angle)
        if guess and (solid := refine(search(guess, distance, photos), photos)) and is_round(solid, photos):
            return solid
    return None


def planes_on(solid: Solid, rays: Array, camera: Camera) -> tuple[Array, Array]:
    """Its tangent planes as nodes on these rays hold them, and whether each ray meets it."""
    points, normals = solid.hit(rays)
    within_ends = np.abs((points - solid.centre) @ solid.axis) <= solid.half_length
    slopes = normals[:, :2] / (dot(normals, points)[:, None] * camera.pinhole[:2])
    return np.column_stack([1 / points[:, 2], slopes]), within_ends & (-dot(normals, unit_length(rays)) > GRAZING)
