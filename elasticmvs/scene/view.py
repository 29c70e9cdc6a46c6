"""Views and scenes."""

from dataclasses import dataclass
from pathlib import Path

from elasticmvs.scene.camera import Camera


@dataclass(frozen=True)
class View:
    name: str  # the stem of its output files
    photo: Path
    camera_file: Path
    camera: Camera  # the photo is resized to its size
    depth_range: tuple[float, float] | None = None
    sources: tuple[int, ...] = ()  # positions in Scene.views, best first


@dataclass(frozen=True)
class Scene:
    folder: Path
    views: tuple[View, ...]
    left_out: tuple[str, ...] = ()  # names of views that could not be used
