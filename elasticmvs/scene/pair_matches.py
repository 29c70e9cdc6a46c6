"""Features matched in a few pairs of photos, without regard to the cameras, to hold those against."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.geometry.camera import Camera
from elasticmvs.native.threads import in_order
from elasticmvs.scene.tie_points import Features, find_features, match
from elasticmvs.scene.view import View

LONGEST_SIDE = 400  # pixels, to which the photos are reduced
FEATURES = 500
MOST_PAIRS = 8
LEAST_MATCHES = 20
LEAST_RIGID = 0.6  # share of the matches that must fit one fundamental matrix


@dataclass(frozen=True, eq=False)
class Matches:
    cameras: tuple[Camera, Camera]  # of the reduced photos
    here: Array  # (n, 2) pixels in the first; none if the photos share too little
    there: Array


def rigid_matches(first: Features, second: Features) -> Matches:
    here, there = match(first, second)
    rigid = cv2.findFundamentalMat(here, there, cv2.FM_RANSAC, 1.5)[1] if len(here) >= LEAST_MATCHES else None
    is_enough = rigid is not None and rigid.sum() >= max(LEAST_MATCHES, LEAST_RIGID * len(here))
    kept = rigid.ravel() > 0 if rigid is not None and is_enough else np.zeros(len(here), bool)
    return Matches((first.camera, second.camera), here[kept], there[kept])


def matches_of(first: View, second: View) -> Matches:
    return rigid_matches(*(find_features(view, LONGEST_SIDE, FEATURES) for view in (first, second)))


class PairMatcher:
    """Matches a pair when it is first asked for."""

    def __init__(self, views: Sequence[View], threads: int = 1) -> None:
        self.views = views
        features = cache(lambda index: find_features(views[index], LONGEST_SIDE, FEATURES))
        self.matches = cache(lambda *pair: rigid_matches(*in_order(features, pair, threads)))

    def spread_over(self, indices: Sequence[int]) -> Iterator[tuple[tuple[int, int], Matches]]:
        """Pairs that match, of some of these views. They are not chosen by the poses, which are in doubt."""
        last = len(self.views) - 1
        for turn, place in enumerate(np.unique(np.linspace(0, max(len(indices) - 2, 0), MOST_PAIRS).astype(int))):
            index = indices[place]
            following = min(index + 1 + 2 * (turn % 2), last) if index < last else index - 1
            pair = index, next(iter(self.views[index].sources), following)
            if len((matches := self.matches(*pair)).here):
                yield pair, matches
