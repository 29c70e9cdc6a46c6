"""Files that are made from a scene and then read like its own: a video's frames, and masks of what stays fixed."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def named_for(kind: str, inputs: object) -> str:
    return f"{kind}-{hashlib.sha256(ascii(inputs).encode()).hexdigest()[:24]}"


@contextmanager
def derived_folder(parent: Path, kind: str, inputs: object) -> Iterator[Path]:
    """It keeps what a stopped run wrote. Once it is complete, those of its kind from other `inputs` are removed."""
    folder = parent / named_for(kind, inputs)
    folder.mkdir(parents=True, exist_ok=True)
    yield folder
    for other in set(parent.glob(f"{kind}-{'[0-9a-f]' * 24}")) - {folder}:
        shutil.rmtree(other)
