"""resume.json: what a finished run's maps were made from, so that the next run redoes only what has changed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from elasticmvs.io.files import write_whole
from elasticmvs.run.folder import RESUME
from elasticmvs.run.maps import SUFFIXES, StoredMaps, map_path


@dataclass
class Finished:
    inputs: str = ""  # the key of all that stereo was given
    maps: dict[str, list[Any]] = field(default_factory=dict)  # per name: their key, and their files' sizes
    facts: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def read(folder: Path) -> "Finished":
        """Without the file, all is made again."""
        try:
            return Finished(**json.loads((folder / RESUME).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return Finished()

    @staticmethod
    def of(inputs: str, maps: StoredMaps, keys: Sequence[str], facts: dict[str, Any]) -> "Finished":
        paths = [[maps.path(kind, index) for kind in SUFFIXES] for index in range(len(keys))]
        sizes = [[path.stat().st_size for path in own if path.exists()] for own in paths]
        return Finished(
            inputs, {v.name: [key, own] for v, key, own in zip(maps.views, keys, sizes, strict=True)}, facts
        )

    def write(self, path: Path) -> None:
        write_whole(path, json.dumps(vars(self), sort_keys=True).encode())

    def key(self, folder: Path, name: str) -> str | None:
        """That of the view's maps, if they are all still there."""
        key, sizes = self.maps.get(name, (None, []))
        paths = [folder / map_path(kind, name) for kind in SUFFIXES]
        return key if sizes == [path.stat().st_size for path in paths if path.exists()] else None
