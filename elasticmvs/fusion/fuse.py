"""Streams through the views twice: to find the points that views agree on, then to write each once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import cv2
import numpy as np

from elasticmvs.fusion.options import FusionOptions
from elasticmvs.fusion.points import Points
from elasticmvs.geometry.arrays import Array, DeviceArray
from elasticmvs.geometry.camera import Camera
from elasticmvs.native.structs import MAX_SOURCES, NeighbourView
from elasticmvs.run.workspace import Workspace, key_of

Result = TypeVar("Result")


class MapSource(Protocol):
    """Finished maps, by the view's position. Each has its camera's size."""

    def depth(self, index: int) -> Array: ...
    def confidence(self, index: int) -> Array: ...
    def normals_at(self, index: int, pixels: Array) -> Array: ...
    def photo(self, index: int) -> Array: ...


@dataclass(frozen=True)
class Tally:
    """The share of a view's pixels that is left after each test."""

    confident: float
    agreed: float


def why_empty(tallies: Sequence[Tally], options: FusionOptions) -> str:
    if not any(tally.confident for tally in tallies):
        return f"no pixel reaches the confidence {options.min_confidence:g}; the photos are plain or the cameras wrong"
    if not any(tally.agreed for tally in tallies):
        causes = "the cameras only rotate or are wrong, the depth range misses the scene, or fusion is too strict"
        return f"the views agree on no point: {causes}"
    return "every point lies outside the crop box"


def neighbours_of(sources: Sequence[Sequence[int]]) -> list[list[int]]:
    """Each view's sources, then the views that have it as a source."""
    neighbours = [dict.fromkeys(own) for own in sources]
    for index, own in enumerate(sources):
        for other in own:
            neighbours[other].setdefault(index)
    return [list(views)[:MAX_SOURCES] for views in neighbours]


class Fusion:
    """`key` names the maps, so that a stopped fusion of the same maps can go on."""

    def __init__(
        self,
        cameras: Sequence[Camera],
        sources: Sequence[Sequence[int]],
        maps: MapSource,
        key: str,
        options: FusionOptions,
        space: Workspace,
    ) -> None:
        self.cameras, self.neighbours, self.maps = cameras, neighbours_of(sources), maps
        self.options, self.space, self.backend, self.scratch = options, space, space.backend, space.scratch
        self.everyone, shared = range(len(cameras)), key_of(key, options, sources)
        self.keys = [key_of(shared, index) for index in self.everyone]

    def find_agreement(self) -> list[Tally]:
        space = self.space
        wanted = space.lacking(lambda index: self.scratch.has("agreed", self.keys[index]), self.everyone)
        space.each(self.agree, wanted, lambda done: space.progress("Fusion", 0.5 * done))
        self.scratch.discard("confident")
        return space.team.decide(lambda: [Tally(*self.scratch.read("tallies", key).tolist()) for key in self.keys])

    def points(self, finish: Callable[[int, Points], Result]) -> Iterator[Result]:
        """After `find_agreement`: what `finish` makes of the points of one view after another."""
        for done, result in enumerate(self.space.gather(lambda k: finish(k, self.points_of(k)), self.everyone), 1):
            self.space.progress("Fusion", 0.5 + 0.5 * done / len(self.everyone))
            yield result

    def agree(self, index: int) -> None:
        (depth, confidence), neighbours = self.confident_depth(index), self.neighbours[index]
        witnesses = [self.witness(index, other, *self.confident_depth(other)) for other in neighbours]
        options = replace(self.options, min_views=min(self.options.min_views, len(neighbours) + 1))
        agreed = self.backend.empty(*depth.shape)
        self.backend.kernels.check_consistency(
            self.cameras[index].pinhole, options, witnesses, depth, confidence, agreed
        )
        colours, trimmed = cv2.cvtColor(self.maps.photo(index), cv2.COLOR_BGR2BGRA), self.backend.empty(*depth.shape)
        self.backend.kernels.filter_outliers(self.backend.upload(colours), agreed, confidence, trimmed)
        shares = [int((kept > 0).sum()) / np.prod(depth.shape) for kept in (depth, trimmed)]
        self.scratch.write("tallies", self.keys[index], np.array(shares))
        self.scratch.put("agreed", self.keys[index], trimmed)

    def confident_depth(self, index: int) -> DeviceArray:
        """(2, height, width): the depth, with 0 where it is not confident, and the confidence."""

        def load() -> DeviceArray:
            both = np.stack([self.maps.depth(index), self.maps.confidence(index)])
            np.copyto(both[0], 0, where=~(both[1] >= self.options.min_confidence))
            return self.backend.upload(both)

        return self.scratch.cached(("confident", self.keys[index]), load)

    def agreed(self, index: int) -> DeviceArray:
        return self.scratch.get("agreed", self.keys[index])

    def witness(
        self, index: int, other: int, depth: DeviceArray, confidence: DeviceArray | None = None
    ) -> NeighbourView:
        camera, other_camera = self.cameras[index], self.cameras[other]
        # Rectified cameras tie at every point, so the earlier view counts as a shade finer.
        footprint = camera.focal / other_camera.focal * 1.00002 ** (other - index)
        return NeighbourView(camera.link_to(other_camera), depth, confidence, footprint)

    def points_of(self, index: int) -> Points:
        camera, agreed = self.cameras[index], self.agreed(index)
        witnesses = [self.witness(index, other, self.agreed(other)) for other in self.neighbours[index]]
        claimed = self.backend.empty(*agreed.shape)
        self.backend.kernels.deduplicate(self.options, witnesses, agreed, claimed)

        depth = self.backend.download(claimed).ravel()
        pixels = np.flatnonzero(depth > 0)
        positions = camera.unproject(np.column_stack(np.divmod(pixels, camera.width)[::-1]), depth[pixels])
        if crop := self.options.crop:
            inside = ((positions >= crop[:3]) & (positions <= crop[3:])).all(1)
            pixels, positions = pixels[inside], positions[inside]
        normals = self.maps.normals_at(index, pixels) @ camera.world_from_cam[:3, :3].T.astype(np.float32)
        colours = self.maps.photo(index).reshape(-1, 3).take(pixels, axis=0)[:, ::-1]
        return Points(positions, normals, colours, self.maps.confidence(index).take(pixels))
