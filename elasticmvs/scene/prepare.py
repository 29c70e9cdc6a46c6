"""From a scene as it was read to one that stereo can run on."""

import logging
from dataclasses import replace

import numpy as np

from elasticmvs.arrays import Array
from elasticmvs.errors import ElasticMVSError
from elasticmvs.scene.sources import choose_sources, has_baseline, nearby_views, points_in_range, range_from_points
from elasticmvs.scene.tie_points import find_tie_points
from elasticmvs.scene.view import Scene, View

log = logging.getLogger(__name__)

SHORTEST_SIDE = 16


def prepare_scene(scene: Scene, max_size: int, threads: int) -> Scene:
    """Every view of the result has its working size, a depth range, and sources with a baseline."""
    views = [replace(view, camera=view.camera.reduced_to(max_size)) for view in scene.views]
    for view in views:
        if min(view.camera.width, view.camera.height) < SHORTEST_SIDE:
            size = f"{view.camera.width}x{view.camera.height}"
            raise ElasticMVSError(f"{view.photo}: {size} pixels is too small; each side needs {SHORTEST_SIDE}")
    centres = np.array([view.camera.centre for view in views])
    if np.ptp(centres, axis=0).max() <= 1e-12 * np.abs(centres).max():
        raise no_baseline(views[0])

    views, tie_points = with_depth_ranges(views, threads)
    if not any(view.depth_range for view in views):
        cause = "no depth range is stated, and no features match along the poses (no baseline, or wrong poses?)"
        raise ElasticMVSError(f"{views[0].camera_file}: {cause}")
    views = with_sources(views, tie_points)
    if not any(view.sources for view in views):
        raise no_baseline(views[0])
    return without_lonely_views(replace(scene, views=tuple(views)))


def no_baseline(view: View) -> ElasticMVSError:
    cause = "no baseline: no other camera sees the same things from another position"
    return ElasticMVSError(f"{view.camera_file}: {cause}")


def with_depth_ranges(views: list[View], threads: int) -> tuple[list[View], dict[int, Array]]:
    wanted = [index for index, view in enumerate(views) if not view.depth_range]
    if not wanted:
        return views, {}
    log.info("Working out the depth range of %d views from matched features", len(wanted))
    nearby = nearby_views(views, wanted)
    partners = {index: list(dict.fromkeys([*views[index].sources[:3], *nearby[index]])) for index in wanted}
    points = find_tie_points(views, partners, threads)
    views = list(views)
    for index in wanted:
        camera = views[index].camera
        # A view of plain surfaces may have few points of its own, and those all at one depth.
        shared = np.concatenate([points[other] for other in [index, *partners[index][:4]] if other in points])
        views[index] = replace(views[index], depth_range=range_from_points(camera, shared))
    return views, points


def with_sources(views: list[View], tie_points: dict[int, Array]) -> list[View]:
    def usable(view: View, others: list[int] | tuple[int, ...]) -> tuple[int, ...]:
        return tuple(o for o in others if view.depth_range and views[o].depth_range and has_baseline(view, views[o]))

    views = [replace(view, sources=usable(view, view.sources)) for view in views]
    wanted = {index: view.depth_range for index, view in enumerate(views) if view.depth_range and not view.sources}
    if not wanted:
        return views
    log.info("Choosing the source views of %d views from the poses", len(wanted))
    for index, candidates in nearby_views(views, list(wanted)).items():
        view, points = views[index], tie_points.get(index, np.empty((0, 3)))
        if len(points) < 50:
            points = points_in_range(view.camera, wanted[index])
        views[index] = replace(view, sources=choose_sources(views, index, usable(view, candidates), points))
    return views


def without_lonely_views(scene: Scene) -> Scene:
    """Drops the views that have no source, and then those that had only such sources."""
    lonely = [view for view in scene.views if not view.sources]
    if not lonely:
        return scene
    kept = [index for index, view in enumerate(scene.views) if view.sources]
    if not kept:
        raise no_baseline(lonely[0])
    for view in lonely:
        log.warning("%s shares too little with any other photo; it is left out", view.photo)
    position = {old: new for new, old in enumerate(kept)}
    views = [scene.views[index] for index in kept]
    views = [replace(view, sources=tuple(position[s] for s in view.sources if s in position)) for view in views]
    return without_lonely_views(Scene(scene.folder, tuple(views), (*scene.left_out, *(view.name for view in lonely))))
