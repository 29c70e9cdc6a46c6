"""View selection, once the coarse depth is known.

A list ranked by overlap alone sends every source to the middle of the photo. Here each further source is the one
that adds most where the earlier ones see least.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.geometry.camera import Camera
from elasticmvs.native.structs import Grid, photometric_of
from elasticmvs.scene.sources import angle_score, likeness_and_angles
from elasticmvs.stereo.depth_range import Range

LATTICE_POINTS = 400
CONFIDENT = 0.3  # c_pho
HIDDEN_FROM = 0.1  # share of the depth by which a confident surface must stand before a point to hide it
ANGLES = 2.0, 7.0, 20.0  # degrees: a point needs close views to be found, and wide ones to be placed
ENOUGH = 0.6  # good views of one point at one angle, after which more add little
KEPT = 10  # fusion asks them all, also where fewer are matched


@dataclass(frozen=True, eq=False)
class CoarseView:
    camera: Camera
    depth_range: Range
    points: Array  # (n, 3): sparse points that it sees
    planes: Grid  # on the host


def lattice(view: CoarseView) -> tuple[Array, Array]:
    """World points (n, 3) across the view, and which were matched. The others stand at the typical depth."""
    nodes, step = view.planes.values, view.planes.step
    stride = max(round(np.sqrt(nodes[..., 0].size / LATTICE_POINTS)), 1)
    rows, columns = np.mgrid[stride // 2 : nodes.shape[0] : stride, stride // 2 : nodes.shape[1] : stride].reshape(
        2, -1
    )
    w, matched = nodes[rows, columns, 0].astype(float), photometric_of(nodes)[rows, columns] > CONFIDENT
    in_range = w * view.depth_range[1] > 1
    matched &= in_range
    w[~matched] = np.median(w[matched] if matched.any() else w)
    points = view.camera.unproject(np.column_stack([columns, rows]) * step, 1 / w)[in_range]
    return np.concatenate([points, view.points]), np.concatenate([matched[in_range], np.ones(len(view.points), bool)])


def visible(points: Array, matched: Array, view: CoarseView) -> Array:
    pixels, depth = view.camera.project(points)
    found = view.planes.at(*pixels.clip(0).T)
    w, photometric = found[:, 0], photometric_of(found)
    seen: Array = view.camera.sees(points) & ~(matched & (photometric > CONFIDENT) & (w * depth > 1 + HIDDEN_FROM))
    return seen


def rank_sources(views: Sequence[CoarseView], wanted: int) -> list[int]:
    """Places in `views` of the best sources of the first of them."""
    cameras, (points, matched) = [view.camera for view in views], lattice(views[0])
    alike, degrees = likeness_and_angles(cameras, points)
    alike *= [visible(points, matched, view) for view in views]
    gains = 1 - np.exp(np.hstack([alike * angle_score(degrees, best) for best in ANGLES]) / -ENOUGH)
    gains[0] = 0

    need = np.ones(gains.shape[1])
    ranked: list[int] = []
    while len(ranked) < max(wanted, KEPT) and (totals := gains @ need).max() > 0:
        ranked.append(int(totals.argmax()))
        need, gains[ranked[-1]] = need * (1 - gains[ranked[-1]]), 0
    return ranked
