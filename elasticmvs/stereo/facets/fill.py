"""Gives the loose nodes of a flat facet its plane."""

from collections.abc import Callable

import numpy as np

from elasticmvs.geometry.arrays import Array, dot
from elasticmvs.geometry.camera import Camera
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import Frame, Grid, fill_nodes, is_filled
from elasticmvs.stereo.facets.axes import main_axes
from elasticmvs.stereo.facets.choice import Choice, choose
from elasticmvs.stereo.facets.join import join
from elasticmvs.stereo.facets.outline import find_facets, unclipped
from elasticmvs.stereo.facets.planes import large_planes
from elasticmvs.stereo.facets.sight import Sight
from elasticmvs.stereo.facets.surfels import Surfels
from elasticmvs.stereo.facets.survey import SURE, survey
from elasticmvs.stereo.facets.witness import scatter_of_matches
from elasticmvs.stereo.maps import DepthMaps

FREE_REACH, AXIS_REACH = 20.0, 60.0  # squared standard deviations of the evidence that a plane may go beyond it
NODES_AT_ONCE = 2**16  # bounds the memory


def fill_facets(
    frame: Frame,
    camera: Camera,
    nodes: Grid,
    maps: DepthMaps,
    around: Callable[[], Surfels],
    far: float,
    random: np.random.Generator,
    backend: Backend,
) -> Grid:
    """`maps` are those of the nodes, and `around` gives surfels in the camera's frame. Nothing is put beyond `far`."""
    assert frame.embedding
    own = Sight.of(camera.link_to(camera), frame.texels, nodes, backend)
    sources = [Sight.of(one.link, one.texels, one.nodes, backend) for one in frame.sources if one.nodes]
    colours, cell = backend.download(frame.colours.values), frame.colours.step
    outline = Grid(find_facets(backend.download(frame.embedding.values), colours), cell)
    usable, w_range = Grid(unclipped(colours), cell), (1 / far, 1 / frame.near)
    if not (found := survey(outline, usable, maps, camera, own, sources)):
        return nodes
    large, cell_angle = large_planes(around()), cell / camera.focal
    axes = main_axes(large)
    choice = choose(found, axes, own, sources, w_range, camera.focal, random)
    if not choice.is_surface.any():
        return nodes
    choice = join(choice, found, large, axes, scatter_of_matches(own, sources) / cell_angle, cell_angle)

    facet_of, accepted = np.full(outline.values.max() + 1, -1, np.int32), choice.is_surface & choice.flat
    facet_of[found.members.labels[accepted]] = np.flatnonzero(accepted)
    owners, values = Grid(np.where(usable.values, facet_of[outline.values], -1), cell), own.nodes.values
    unsure = (maps.confidence < SURE) | is_filled(values)
    for first in range(0, unsure.size, NODES_AT_ONCE):
        rows, columns = np.divmod(np.arange(first, min(first + NODES_AT_ONCE, unsure.size)), values.shape[1])
        facets = owners.at(columns * nodes.step, rows * nodes.step)
        rows, columns, facets = (each[facets >= 0] for each in (rows, columns, facets))
        x, y = columns * nodes.step, rows * nodes.step
        planes, within_reach = planes_at(choice, facets, x, y, camera)
        behind = planes[:, 0] - values[rows, columns, 0]
        replaced = (unsure[rows, columns] & found.loose.at(x, y)) | ((behind > 0) & (behind < choice.sheen[facets]))
        kept = replaced & within_reach & (planes[:, 0] > w_range[0]) & (planes[:, 0] < w_range[1])
        fill_nodes(values, (rows[kept], columns[kept]), planes[kept])
    return Grid(backend.upload(values), nodes.step)


def planes_at(choice: Choice, facets: Array, x: Array, y: Array, camera: Camera) -> tuple[Array, Array]:
    """The facets' planes as nodes at these pixels hold them, and whether the evidence reaches there."""
    rays, planes = camera.own_rays(x, y), choice.planes[facets]
    leverage = dot(rays, dot(choice.leverages[facets], rays[:, None])) - 1
    reach = np.where(choice.on_axis, AXIS_REACH, FREE_REACH)[facets]
    return np.column_stack([dot(rays, planes), planes[:, :2] / camera.pinhole[:2]]), leverage < reach
