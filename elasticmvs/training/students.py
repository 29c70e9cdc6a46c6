"""Labels for the learned decision, with no true depth. A student is PatchMatch on worse photos than its teacher had:
the plain twins of a generated scene, through a poor camera. It is right where it meets the teacher's confident depth.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array, dot, unit_length
from elasticmvs.geometry.camera import Camera
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import CONSTANTS, Grid
from elasticmvs.parts.embedder import Embed
from elasticmvs.parts.weights import Weights
from elasticmvs.run.graph import digest_of
from elasticmvs.run.inputs import Inputs
from elasticmvs.run.models import known_models
from elasticmvs.run.scheduler import Scheduler
from elasticmvs.run.stereo_stages import StereoStages
from elasticmvs.run.store import DiskStore, MemoryShelf, Shelf
from elasticmvs.scene.prepare import with_sources
from elasticmvs.scene.view import View
from elasticmvs.stereo.decision import CUES, KINDS, Kind
from elasticmvs.stereo.options import Preset, StereoOptions
from elasticmvs.synthetic.shapes import rotation
from elasticmvs.training.labels import LabelledView

Value = TypeVar("Value")

TOLERANCE: float = CONSTANTS["kDepthTolerance"]
CONFIDENT = 0.3  # c_pho * c_geo of the teacher
LEAST_FACING = 0.35  # cosine; errors are measured along the normal, but for surfaces that are seen more obliquely
BACKGROUND = 15.0  # times the near depths; what lies farther is sky, and outside the student's range
SAMPLES: dict[Kind, int] = {"plane": 700, "node": 500, "pixel": 700}  # per view and pass
WITHOUT_PARTS, FAST = 0.1, 0.1  # shares of the students


@dataclass(frozen=True, eq=False)
class Samples:
    cues: Array  # (n, cues) float16
    right: Array  # (n,) bool

    @staticmethod
    def joined(groups: Sequence["Samples"]) -> "Samples":
        return Samples(np.concatenate([one.cues for one in groups]), np.concatenate([one.right for one in groups]))


def poor_photos(photos: Sequence[Array], random: np.random.Generator) -> list[Array]:
    """What one camera makes of them: exposure that drifts, dark corners, blur, shake, noise and JPEG."""
    gain, drift, corners = np.exp(random.normal(0.05, 0.2)), random.uniform(0, 0.28) ** 2, random.uniform(0, 0.5) ** 2
    blur, shake, noise = random.uniform([0.2, 0, 0.2], [1.1, 1.3, 1.6]) ** 2 + [0.2, 0, 0]
    quality, (height, width) = int(random.integers(75, 100)), photos[0].shape[:2]
    radii = np.add.outer(np.linspace(-1, 1, height) ** 2, np.linspace(-1, 1, width) ** 2)[..., None] / 2
    lit, taken = (gain * (1 - corners * radii)).astype(np.float32), []
    for photo in photos:
        exposure = np.exp(drift * (random.normal() + random.normal(0, 0.2, 3))).astype(np.float32)
        sigmas = blur + shake * random.random(2) ** 3
        grain = cv2.GaussianBlur(random.standard_normal((height, width, 4), np.float32), (3, 3), 0.5)
        image = cv2.GaussianBlur(photo * lit * exposure, (7, 7), sigmas[0], sigmaY=sigmas[1])
        image = cv2.convertScaleAbs(np.maximum(image + noise * (grain[..., :3] + grain[..., 3:]), 0))
        encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        taken.append(cv2.cvtColor(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR)), cv2.COLOR_BGR2BGRA))
    return taken


def student_views(teachers: Sequence[LabelledView], twin: int, random: np.random.Generator) -> list[View]:
    """Their poses are off by a fraction of a pixel, as after calibration."""
    photos = poor_photos([one.photos[twin % len(one.photos)] for one in teachers], random)
    depths = np.concatenate([one.points[::8, ::8, 2][is_confident(one)[::8, ::8]] for one in teachers])
    depths = depths[depths < BACKGROUND * np.percentile(depths, 5)]
    near, far = (np.percentile(depths, [0.2, 99.5]) * random.uniform([0.5, 1.05], [0.9, 2])).tolist()
    pose_error, views = random.uniform(0, 0.65) ** 2, []  # pixels
    for index, (teacher, photo) in enumerate(zip(teachers, photos, strict=True)):
        pose, degrees = teacher.cam_from_world.copy(), np.degrees(pose_error / teacher.intrinsics[0, 0])
        pose[:3] = rotation(tuple(random.normal(size=3)), degrees * random.normal()) @ pose[:3]
        camera, name = Camera(teacher.intrinsics, pose, *photo.shape[1::-1]), Path(str(index))
        views.append(View(name.name, name, name, camera, (near, far), pixels=photo, digest=digest_of(photo)))
    return list(with_sources(views))


def is_confident(teacher: LabelledView) -> Array:
    confident: Array = teacher.factors[..., 0] * teacher.factors[..., 1] > CONFIDENT
    return confident


class KeptShelf:
    """A shelf that is never cleared."""

    def __init__(self, shelf: Shelf[Value]) -> None:
        self.has, self.load, self.save = shelf.has, shelf.load, shelf.save

    def clear(self) -> None:
        pass


class StudentStore(DiskStore):
    """Keeps what no model of the decision bears on, so that a later round need not match again."""

    kept: tuple[str, ...] = ()

    def records(self, name: str, kind: Callable[..., Value], device: Backend | None = None) -> Shelf[Value]:
        return KeptShelf(super().records(name, kind, device)) if name in self.kept else MemoryShelf()


class Student:
    """`seed` sets its camera and its options, and `twin` which of the teacher's photos it gets."""

    def __init__(self, files: Sequence[Path], twin: int, seed: Sequence[int]) -> None:
        self.seed, self.teachers = list(seed), list(map(LabelledView.read, files))
        random = np.random.default_rng(seed)
        self.has_parts = random.random() > WITHOUT_PARTS
        preset: Preset = "fast" if random.random() < FAST else "default"
        self.options = replace(StereoOptions().filled_from(preset), choose_sources=False)
        self.views = student_views(self.teachers, twin, random)
        self.found: dict[tuple[Kind, int], list[Samples]] = {(k, n): [] for k in KINDS for n in range(len(files))}

    def run(self, weights: Weights, embed: Embed, cache: Path, backend: Backend) -> dict[Kind, Samples]:
        """What each model judged under these weights, with its labels. `embed` is a placeholder."""
        store = StudentStore(cache)
        scheduler, models = Scheduler(store, backend), known_models(weights, backend, self.observe)
        inputs = Inputs(self.views, scheduler)
        stereo = StereoStages(self.views, inputs, embed if self.has_parts else None, models, self.options, 0)
        store.kept = (f"pass{[stage.judges for stage in stereo.schedule].index(True) - 1}",)
        for _ in scheduler.stream(stereo.depth_maps()):
            pass
        groups = {kind: [one for (own, _), each in self.found.items() if own == kind for one in each] for kind in KINDS}
        return {kind: Samples.joined(group) for kind, group in groups.items() if group}

    def observe(self, kind: Kind, camera: Camera, judged: Grid, cues: Array) -> None:
        index = [view.camera for view in self.views].index(camera)
        teacher, found, far = self.teachers[index], self.found[kind, index], self.views[index].known_range[1]
        random, w = np.random.default_rng([*self.seed, index, len(found)]), judged.values
        places = np.flatnonzero(np.isfinite(w))
        places = places[random.integers(len(places), size=SAMPLES[kind])] if len(places) else places
        rows, columns, _ = np.unravel_index(places, w.shape)
        pixels = np.minimum(rows * judged.step, camera.height - 1), np.minimum(columns * judged.step, camera.width - 1)
        points, confident, w = teacher.points[pixels], is_confident(teacher)[pixels], w.ravel()[places]
        facing = np.maximum(np.abs(dot(unit_length(points), teacher.normals[pixels])), LEAST_FACING)
        beyond = points[:, 2] > far
        right = np.where(w == 0, beyond, ~beyond & (np.abs(w * points[:, 2] - 1) * facing < TOLERANCE))
        # What the teacher cannot match, no view confirms; but a plane may well hold it.
        known = confident | (kind != "plane")
        found.append(
            Samples(cues.reshape(-1, CUES[kind])[places[known]].astype(np.float16), (right & confident)[known])
        )
