"""The photos and their parts, made ready once and kept as working files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2

from elasticmvs.calibration.vignetting import NONE, Vignetting
from elasticmvs.geometry.arrays import Array
from elasticmvs.native.structs import Grid
from elasticmvs.run.workspace import Workspace, key_of
from elasticmvs.scene.photos import load_masked
from elasticmvs.scene.view import View
from elasticmvs.stereo.pyramid import Level, build_level, part_bytes

Embed = Callable[[Array], tuple[Array, int]]
"""From a photo to unit vectors (rows, columns, 8), and the pixels between them."""


@dataclass(frozen=True)
class Parts:
    embed: Embed
    key: str  # changes when what `embed` gives does


class Inputs:
    def __init__(self, views: Sequence[View], space: Workspace) -> None:
        self.views, self.space, self.scratch = views, space, space.scratch
        self.keys = [key_of(view.picture) for view in views]

    def prepare(self, photos_of: Sequence[int], parts_of: Sequence[int], parts: Parts | None) -> None:
        space, scratch = self.space, self.scratch
        with space.stage("photos"):
            wanted = space.lacking(lambda index: scratch.has("photos", self.keys[index]), photos_of)
            space.each(self.store_photo, wanted, lambda done: space.progress("Photos", done))
        if parts:
            with space.stage("parts"):
                wanted = space.lacking(lambda index: scratch.has("parts", self.parts_key(index, parts)), parts_of)
                space.each(lambda index: self.store_parts(index, parts), wanted, lambda d: space.progress("Parts", d))

    def store_photo(self, index: int) -> None:
        self.scratch.write("photos", self.keys[index], load_masked(self.views[index]))

    def parts_key(self, index: int, parts: Parts) -> str:
        return key_of(self.keys[index], parts.key)

    def store_parts(self, index: int, parts: Parts) -> None:
        vectors, step = parts.embed(self.photo(index))
        self.scratch.note(self.parts_key(index, parts), int(step))
        self.scratch.write("parts", self.parts_key(index, parts), part_bytes(vectors))

    def masked(self, index: int) -> Array:
        return self.scratch.read("photos", self.keys[index])

    def photo(self, index: int) -> Array:
        return cv2.cvtColor(self.masked(index), cv2.COLOR_BGRA2BGR)

    def level(self, index: int, step: int, vignetting: Vignetting = NONE) -> Level:
        key, backend = self.keys[index], self.space.backend
        return self.scratch.cached(
            (f"level{step}", key, vignetting),
            lambda: build_level(self.scratch.read("photos", key), step, backend, vignetting),
        )

    def parts(self, index: int, parts: Parts) -> Grid:
        key = self.parts_key(index, parts)
        return Grid(self.space.backend.upload(self.scratch.read("parts", key)), self.scratch.recall(key))
