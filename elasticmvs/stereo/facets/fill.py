"""Gives the loose nodes of a flat facet its plane."""

import numpy as np

from elasticmvs.arrays import Array, dot
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import Frame, Grid, photo_words
from elasticmvs.scene.camera import Camera
from elasticmvs.stereo.facets.axes import main_axes, surfels_of
from elasticmvs.stereo.facets.choice import Choice, choose
from elasticmvs.stereo.facets.outline import find_facets, unclipped
from elasticmvs.stereo.facets.sight import FILLED, Sight, at, is_filled
from elasticmvs.stereo.facets.survey import SURE, survey
from elasticmvs.stereo.maps import DepthMaps

FREE_REACH, AXIS_REACH = 20.0, 60.0  # squared standard deviations of the evidence that a plane may go beyond it
NODES_AT_ONCE = 2**16  # bounds the memory


def fill_facets(
    frame: Frame,
    camera: Camera,
    nodes: Grid,
    maps: DepthMaps,
    far: float,
    random: np.random.Generator,
    backend: Backend,
) -> Grid:
    """`maps` are those of the nodes. Planes beyond `far` fill nothing."""
    assert frame.parts
    own = Sight.of(camera.link_to(camera), frame.texels, nodes, backend)
    sources = [Sight.of(one.link, one.texels, one.nodes, backend) for one in frame.sources if one.nodes]
    colours, cell = backend.download(frame.colours.values), frame.colours.step
    outline = Grid(find_facets(backend.download(frame.parts.values), colours), cell)
    usable, w_range = Grid(unclipped(colours), cell), (1 / far, 1 / frame.near)
    if not (found := survey(outline, usable, maps, camera, own, sources)):
        return nodes
    axes = main_axes(surfels_of([own, *sources], camera))
    choice = choose(found, axes, own, sources, w_range, camera.focal, random)

    facet_of = np.full(outline.values.max() + 1, -1, np.int32)
    facet_of[found.members.labels[choice.accepted]] = np.flatnonzero(choice.accepted)
    owners, values = Grid(np.where(usable.values, facet_of[outline.values], -1), cell), own.nodes.values
    replaceable = np.flatnonzero((maps.confidence < SURE) | is_filled(values))
    for places in np.array_split(replaceable, len(replaceable) // NODES_AT_ONCE + 1):
        rows, columns = np.divmod(places, values.shape[1])
        x, y = columns * nodes.step, rows * nodes.step
        facets = at(owners, x, y)
        chosen = np.flatnonzero((facets >= 0) & at(found.loose, x, y))
        planes, within_reach = planes_at(choice, facets[chosen], x[chosen], y[chosen], camera)
        kept = within_reach & (planes[:, 0] > w_range[0]) & (planes[:, 0] < w_range[1])
        filled = rows[chosen[kept]], columns[chosen[kept]]
        values[..., :3][filled], photo_words(values)[filled] = planes[kept], FILLED
    return Grid(backend.upload(values), nodes.step)


def planes_at(choice: Choice, facets: Array, x: Array, y: Array, camera: Camera) -> tuple[Array, Array]:
    """The facets' planes as nodes at these pixels hold them, and whether the evidence reaches there."""
    rays, planes = np.column_stack([x, y, np.ones(len(x))]) @ np.linalg.inv(camera.intrinsics).T, choice.planes[facets]
    leverage = dot(rays, dot(choice.leverages[facets], rays[:, None])) - 1
    reach = np.where(choice.on_axis, AXIS_REACH, FREE_REACH)[facets]
    return np.column_stack([dot(rays, planes), planes[:, :2] / camera.pinhole[:2]]), leverage < reach
