"""The output folder. Work is staged inside it and moved into place at the end, so a failure costs no earlier result."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from elasticmvs.errors import ElasticMVSError
from elasticmvs.run.maps import SUFFIXES, map_path
from elasticmvs.run.record import read_views
from elasticmvs.run.summary import Summary

FORMAT_VERSION = 1

CLOUD, CONFIG, VIEWS, RECORD = "fused.ply", "config.yaml", "views.json", "run.json"


def files_of_run(names: Iterable[str]) -> list[Path]:
    """Relative paths, in the order in which they are published."""
    maps = [map_path(kind, name) for name in names for kind in SUFFIXES]
    return [*map(Path, (VIEWS, RECORD, CONFIG)), *maps, Path(CLOUD)]


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD
    if not path.is_file():
        raise ElasticMVSError(f"{folder}: not a finished run: it has no {RECORD}")
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        stored_version = int(record["format_version"])
    except (ValueError, KeyError, TypeError):
        raise ElasticMVSError(f"{path}: damaged, or not written by ElasticMVS") from None
    if stored_version > FORMAT_VERSION:
        raise ElasticMVSError(f"{path}: format {stored_version} is newer than this ElasticMVS reads; upgrade it")
    return record


def write_record(folder: Path, summary: Summary) -> None:
    record = {"format_version": FORMAT_VERSION, "elasticmvs": version("elasticmvs"), **asdict(summary), "cloud": CLOUD}
    save_record(folder, record)


def save_record(folder: Path, record: dict[str, Any]) -> None:
    (folder / RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def earlier_files(folder: Path) -> set[Path]:
    """What an earlier run in this folder made."""
    if not (folder / RECORD).exists():
        return set()
    read_record(folder)
    return set(files_of_run(view.name for view in read_views(folder / VIEWS)))


def check_free(folder: Path, names: Iterable[str]) -> None:
    """Refuses to overwrite any file that no earlier run made."""
    if folder.exists() and not folder.is_dir():
        raise ElasticMVSError(f"{folder}: is a file, not a folder")
    replaceable = earlier_files(folder)
    for path in files_of_run(names):
        if path not in replaceable and (folder / path).exists():
            raise ElasticMVSError(f"{folder / path}: exists and is not from an earlier run; choose another folder")


@contextmanager
def staging_in(folder: Path) -> Iterator[Path]:
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".working-", dir=folder) as name:
            yield Path(name)
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def publish(staging: Path, folder: Path, paths: Iterable[Path]) -> None:
    for path in paths:
        if (staging / path).exists():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (staging / path).replace(folder / path)


def replace_run(staging: Path, folder: Path, names: Iterable[str]) -> None:
    # The old maps go first: a run cut off here lacks files, but never mixes two runs.
    for path in earlier_files(folder) - {Path(VIEWS), Path(RECORD)}:
        (folder / path).unlink(missing_ok=True)
    publish(staging, folder, files_of_run(names))
