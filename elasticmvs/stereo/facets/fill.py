"""Gives the loose nodes of a flat facet its plane."""

import numpy as np

from elasticmvs.arrays import Array, dot
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import Frame, Grid, photo_words
from elasticmvs.scene.camera import Camera
from elasticmvs.stereo.facets.axes import main_axes, surfels_of
from elasticmvs.stereo.facets.choice import choose
from elasticmvs.stereo.facets.outline import find_facets, unclipped
from elasticmvs.stereo.facets.sight import FILLED, Sight, at, is_filled
from elasticmvs.stereo.facets.survey import SURE, survey
from elasticmvs.stereo.maps import DepthMaps

FREE_REACH, AXIS_REACH = 20.0, 60.0  # squared standard deviations of the evidence that a plane may go beyond it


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

    values, facet_of = own.nodes.values, np.full(outline.values.max() + 1, -1)
    facet_of[found.members.labels[choice.accepted]] = np.flatnonzero(choice.accepted)
    rows, columns = np.nonzero((maps.confidence < SURE) | is_filled(values))
    x, y = columns * nodes.step, rows * nodes.step
    facets = facet_of[at(outline, x, y)]
    chosen = (facets >= 0) & at(usable, x, y) & at(found.loose, x, y)
    rows, columns, x, y, facets = (values[chosen] for values in (rows, columns, x, y, facets))

    rays = np.column_stack([x, y, np.ones(len(x))]) @ np.linalg.inv(camera.intrinsics).T
    planes, reach = choice.planes[facets], np.where(choice.on_axis, AXIS_REACH, FREE_REACH)[facets]
    w, leverage = dot(rays, planes), dot(rays, dot(choice.leverages[facets], rays[:, None])) - 1
    kept: Array = (leverage < reach) & (w > w_range[0]) & (w < w_range[1])
    values[rows[kept], columns[kept], :3] = np.column_stack([w, planes[:, :2] / camera.pinhole[:2]])[kept]
    photo_words(values)[rows[kept], columns[kept]] = FILLED
    return Grid(backend.upload(values), nodes.step)
