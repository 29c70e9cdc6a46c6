"""A region of interest: the views and the pixels that can show a box of the world."""

import itertools
import logging
from dataclasses import replace

import cv2
import numpy as np

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array
from elasticmvs.geometry.camera import Camera
from elasticmvs.scene.prepare import without_views
from elasticmvs.scene.view import Scene

log = logging.getLogger(__name__)

Box = tuple[float, float, float, float, float, float]
"""The least x, y and z, and then the greatest."""

CELLS, MARGIN = 128, 2  # along the photo's longer side, and around the box, whose rim needs matched neighbours


def footprint(camera: Camera, box: Box) -> Array:
    """(rows, columns) uint8 over the photo: 255 where its rays pass through the box."""
    coarse, corners = camera.reduced_to(CELLS), np.reshape(box, (2, 3))
    rays = coarse.rays(coarse.pixel_grid())
    crossings = (corners - camera.centre)[:, None, None] / np.where(rays == 0, 1e-300, rays)
    hit = crossings.max(0).min(-1) > crossings.min(0).max(-1).clip(0)
    ends = np.array(list(itertools.product(*corners.T)))  # a small box may lie between the rays
    x, y = coarse.project(ends[coarse.sees(ends)])[0].T.astype(int)
    hit[y, x] = True
    return cv2.dilate(hit * np.uint8(255), np.ones((2 * MARGIN + 1,) * 2, np.uint8))


def within(photo: Array, camera: Camera, box: Box) -> Array:
    """The BGRA photo, masked outside its footprint."""
    inside = cv2.resize(footprint(camera, box), photo.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.insertChannel(cv2.bitwise_and(cv2.extractChannel(photo, 3), inside), photo.copy(), 3)


def views_of_region(scene: Scene, box: Box) -> Scene:
    """Those that cannot see it are not needed, and so do not count as left out."""
    blind = [index for index, view in enumerate(scene.views) if not footprint(view.camera, box).any()]
    if len(scene.views) - len(blind) < 2:
        cause = "fewer than two photos show the region; draw it in `elasticmvs view`, on a run of this scene"
        raise ElasticMVSError(f"{scene.folder}: {cause}")
    if not blind:
        return scene
    log.info("%d of the %d views do not see the region, and are skipped", len(blind), len(scene.views))
    rest, skipped = without_views(scene, blind), {scene.views[index].name for index in blind}
    return replace(rest, left_out=tuple(name for name in rest.left_out if name not in skipped))
