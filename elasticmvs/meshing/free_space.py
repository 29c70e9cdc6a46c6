"""What the views' depth maps say of the vertices of a surface."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.meshing.views import Views, for_each, nearest_pixels

MARGIN = 0.02  # share of the depth; a view whose depth lies farther behind a point sees through it
OUTLINE = np.ones((5, 5), np.uint8)  # a view must see through all these pixels, since its outlines are a little off


@dataclass(frozen=True, eq=False)
class Votes:
    """Arrays (points,)."""

    agreeing: Array  # views whose depth lies at the point
    through: Array  # views whose depth lies behind it
    extent: Array  # the longer side of the closest photo that frames it, as a length at the point; inf if none does

    @property
    def is_free(self) -> Array:
        """One view alone may be wrong."""
        free: Array = (self.through >= 2) & (self.through > self.agreeing)
        return free


def votes_on(points: Array, slack: Array, views: Views, report: Callable[[float], None]) -> Votes:
    """Each point (n, 3) may be its `slack` (n,) off."""

    def votes_of(index: int) -> tuple[Array, Array, Array, Array]:
        camera, depth_map = views.cameras[index], views.trusted_depth(index)
        pixels, depth = camera.project(points)
        inside, cells = nearest_pixels(camera, pixels, depth)
        depth = depth[inside]
        margin = np.maximum(MARGIN * depth, slack[inside])
        agrees, passes = np.abs(depth_map.take(cells) - depth) < margin, cv2.erode(depth_map, OUTLINE).take(cells)
        return inside, agrees, passes > depth + margin, depth * (max(camera.width, camera.height) / camera.focal)

    votes = Votes(np.zeros(len(points), np.int32), np.zeros(len(points), np.int32), np.full(len(points), np.inf))
    for done, (inside, agrees, passes, extent) in enumerate(for_each(votes_of, range(len(views.cameras))), 1):
        votes.agreeing[inside[agrees]] += 1
        votes.through[inside[passes]] += 1
        votes.extent[inside] = np.minimum(votes.extent[inside], extent)
        report(done / len(views.cameras))
    return votes
