"""Streams through the views twice: to find the points that views agree on, then to write each once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from elasticmvs.arrays import Array, DeviceArray
from elasticmvs.fusion.options import FusionOptions
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import MAX_SOURCES, Witness
from elasticmvs.scene.camera import Camera
from elasticmvs.scratch import Scratch
from elasticmvs.work import Progress, cached, in_order

DEPTH_CACHE_BYTES = 320 << 20


class MapSource(Protocol):
    """Finished maps, by the view's position. Each has its camera's size."""

    def depth(self, index: int) -> Array: ...
    def confidence(self, index: int) -> Array: ...
    def normals_at(self, index: int, pixels: Array) -> Array: ...
    def colours_at(self, index: int, pixels: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class Points:
    positions: Array  # (n, 3) float64, in the world
    normals: Array  # (n, 3) float32
    colours: Array  # (n, 3) uint8 RGB
    confidence: Array  # (n,) float32


@dataclass
class Tally:
    """Pixels left after each test, which tells why a cloud is empty."""

    confident: int = 0
    agreed: int = 0

    def why_empty(self, options: FusionOptions) -> str:
        if not self.confident:
            return (
                f"no pixel reaches the confidence {options.min_confidence:g}; the photos are plain or the cameras wrong"
            )
        if not self.agreed:
            return "the views agree on no point; check the cameras and the depth range, or loosen the fusion options"
        return "every point lies outside the crop box"


def neighbours_of(sources: Sequence[Sequence[int]]) -> list[list[int]]:
    """Each view's sources, then the views that have it as a source."""
    neighbours = [dict.fromkeys(own) for own in sources]
    for index, own in enumerate(sources):
        for other in own:
            neighbours[other].setdefault(index)
    return [list(views)[:MAX_SOURCES] for views in neighbours]


class Fusion:
    def __init__(
        self,
        cameras: Sequence[Camera],
        sources: Sequence[Sequence[int]],
        maps: MapSource,
        options: FusionOptions,
        backend: Backend,
        scratch: Scratch,
    ) -> None:
        self.cameras, self.neighbours, self.maps = cameras, neighbours_of(sources), maps
        self.options, self.backend, self.scratch = options, backend, scratch
        self.tally = Tally()

    def run(self, progress: Progress) -> Iterator[Points]:
        """The points of one view after another."""
        indices = range(len(self.cameras))
        self.find_agreement(progress)
        for index, points in enumerate(in_order(self.points_of, indices, self.backend.threads)):
            progress("Fusion", 0.5 + 0.5 * (index + 1) / len(indices))
            yield points

    def find_agreement(self, progress: Progress) -> None:
        confident_depth = cached(self.confident_depth, DEPTH_CACHE_BYTES, lambda maps: 2 * int(maps[0].nbytes))

        def agree(index: int) -> tuple[int, int]:
            (depth, confidence), neighbours = confident_depth(index), self.neighbours[index]
            witnesses = [self.witness(index, other, *confident_depth(other)) for other in neighbours]
            options = replace(self.options, min_views=min(self.options.min_views, len(neighbours) + 1))
            agreed = self.backend.empty(*depth.shape)
            self.backend.kernels.agree(self.cameras[index].pinhole, options, witnesses, depth, confidence, agreed)
            self.scratch.put("agreed", index, agreed)
            return int((depth > 0).sum()), int((agreed > 0).sum())

        for index, (confident, agreed) in enumerate(in_order(agree, range(len(self.cameras)), self.backend.threads)):
            self.tally.confident += confident
            self.tally.agreed += agreed
            progress("Fusion", 0.5 * (index + 1) / len(self.cameras))

    def confident_depth(self, index: int) -> tuple[DeviceArray, DeviceArray]:
        """The depth, with 0 where it is not confident, and the confidence."""
        confidence = self.maps.confidence(index)
        depth = np.where(confidence >= self.options.min_confidence, self.maps.depth(index), np.float32(0))
        return self.backend.upload(depth), self.backend.upload(confidence)

    def witness(self, index: int, other: int, depth: DeviceArray, confidence: DeviceArray | None = None) -> Witness:
        camera, other_camera = self.cameras[index], self.cameras[other]
        # Rectified cameras tie at every point, so the earlier view counts as a shade finer.
        footprint = camera.focal / other_camera.focal * 1.00002 ** (other - index)
        return Witness(camera.link_to(other_camera), depth, confidence, footprint)

    def points_of(self, index: int) -> Points:
        camera, agreed = self.cameras[index], self.scratch.get("agreed", index)
        witnesses = [self.witness(index, other, self.scratch.get("agreed", other)) for other in self.neighbours[index]]
        claimed = self.backend.empty(*agreed.shape)
        self.backend.kernels.claim(self.options, witnesses, agreed, claimed)

        depth = self.backend.download(claimed).ravel()
        pixels = np.flatnonzero(depth > 0)
        positions = camera.unproject(np.column_stack(np.divmod(pixels, camera.width)[::-1]), depth[pixels])
        if crop := self.options.crop:
            inside = ((positions >= crop[:3]) & (positions <= crop[3:])).all(1)
            pixels, positions = pixels[inside], positions[inside]
        normals = self.maps.normals_at(index, pixels) @ camera.world_from_cam[:3, :3].T.astype(np.float32)
        return Points(positions, normals, self.maps.colours_at(index, pixels), self.maps.confidence(index).take(pixels))
