"""The output folder. Work is done in a hidden folder inside it, so a failure costs no earlier result."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from elasticmvs.errors import ElasticMVSError
from elasticmvs.fusion.options import FusionOptions
from elasticmvs.io.config import read_options
from elasticmvs.io.files import stays_inside, write_whole
from elasticmvs.io.ply_reader import PlyFile
from elasticmvs.options import Options
from elasticmvs.run.maps import SUFFIXES, map_path
from elasticmvs.run.record import read_views
from elasticmvs.run.summary import Summary
from elasticmvs.run.workspace import VERSION

FORMAT_VERSION = 2

CLOUD, CONFIG, VIEWS, RECORD = "fused.ply", "config.yaml", "views.json", "run.json"
REPORT, RESUME = "report.html", "resume.json"
WORK, LOCK, JOURNAL = ".working", "elasticmvs.lock", "publish.json"


def files_of_run(names: Iterable[str], format_version: int = FORMAT_VERSION) -> list[Path]:
    """Relative paths."""
    kinds = [kind for kind in SUFFIXES if format_version > 1 or kind != "preview"]
    single = CLOUD, CONFIG, VIEWS, RECORD, *((REPORT, RESUME) if format_version > 1 else ())
    return [*map(Path, single), *(map_path(kind, name) for name in names for kind in kinds)]


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD
    if not path.is_file():
        raise ElasticMVSError(f"{folder}: not a finished run: it has no {RECORD}")
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        record["format_version"] = int(record["format_version"])
    except (ValueError, KeyError, TypeError, OverflowError):
        raise ElasticMVSError(f"{path}: damaged, or not written by ElasticMVS") from None
    if record["format_version"] > FORMAT_VERSION:
        raise ElasticMVSError(
            f"{path}: format {record['format_version']} is newer than this ElasticMVS reads; upgrade it"
        )
    return record


def finished_cloud(folder: Path) -> Path:
    if (folder / WORK / JOURNAL).exists():
        raise ElasticMVSError(f"{folder}: its run was stopped as it finished; run the same command again")
    if not read_record(folder).get("points"):
        raise ElasticMVSError(f"{folder}: its run gave no points")
    return folder / CLOUD


def write_record(path: Path, summary: Summary) -> None:
    record = {"format_version": FORMAT_VERSION, "elasticmvs": VERSION, **asdict(summary), "cloud": CLOUD}
    write_whole(path, (json.dumps(record, indent=2) + "\n").encode())


def stored_summary(folder: Path) -> Summary:
    record = read_record(folder)
    fields = {name: record[name] for name in Summary.__dataclass_fields__ if name in record}
    try:
        seconds = {name: float(spent) for name, spent in record["seconds"].items()}
        return replace(
            Summary(**fields), cloud=folder / CLOUD, left_out=tuple(map(str, record["left_out"])), seconds=seconds
        )
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ElasticMVSError(f"{folder / RECORD}: damaged") from None


def summary_if_fused(folder: Path, fusion: FusionOptions, left_out: tuple[str, ...]) -> Summary | None:
    """That of the finished run, if its cloud is whole and was fused with these options."""
    with suppress(ElasticMVSError, FileNotFoundError):
        summary, stored = stored_summary(folder), read_options(folder / CONFIG, Options)
        is_whole = PlyFile(summary.cloud).count == summary.points and (folder / REPORT).exists()
        return summary if is_whole and (stored.fusion, summary.left_out) == (fusion, left_out) else None
    return None


def earlier_files(folder: Path) -> set[Path]:
    """What an earlier run in this folder made."""
    if not (folder / RECORD).exists():
        return set()
    format_version = read_record(folder)["format_version"]
    return set(files_of_run((view.name for view in read_views(folder / VIEWS)), format_version))


def check_free(folder: Path, names: Iterable[str]) -> None:
    """Refuses to overwrite any file that no earlier run made."""
    replaceable = earlier_files(folder)
    for path in files_of_run(names):
        taken = [path] if path not in replaceable and (folder / path).exists() else []
        for found in taken + [parent for parent in path.parents if (folder / parent).is_file()]:
            raise ElasticMVSError(f"{folder / found}: exists and is not from an earlier run; choose another folder")


@contextmanager
def locked(folder: Path) -> Iterator[Path]:
    """The folder for working files. The system drops the lock when its process ends, however that happens."""
    work, is_new = folder / WORK, not folder.exists()
    if not is_new and not folder.is_dir():
        raise ElasticMVSError(f"{folder}: is a file, not a folder")
    if work.exists() and not (work / LOCK).exists() and any(work.iterdir()):
        raise ElasticMVSError(f"{work}: exists and is not from an earlier run; choose another folder")
    work.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(work / LOCK, timeout=0))
        except Timeout:
            raise ElasticMVSError(f"{folder}: another run is writing to this folder") from None
        try:
            finish_publishing(folder)
            yield work
        finally:
            if all(path.name == LOCK for path in work.iterdir()):
                with suppress(OSError):
                    (work / LOCK).unlink()
                    work.rmdir()
                    if is_new:
                        folder.rmdir()


def clear(work: Path) -> None:
    for path in work.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name != LOCK:
            path.unlink()


def publish(folder: Path, moves: Mapping[Path, Path], removals: Iterable[Path] = ()) -> None:
    """Moves working files to their places, relative to `folder`. Once begun, the next run in the folder ends it."""
    journal = {
        "remove": [path.as_posix() for path in removals],
        "move": [[source.relative_to(folder).as_posix(), target.as_posix()] for target, source in moves.items()],
    }
    write_whole(folder / WORK / JOURNAL, json.dumps(journal).encode())
    finish_publishing(folder)


def finish_publishing(folder: Path) -> None:
    path = folder / WORK / JOURNAL
    if not path.exists():
        return
    try:
        journal = json.loads(path.read_bytes())
        removals, moves = journal["remove"], [(source, target) for source, target in journal["move"]]
        if not all(map(stays_inside, [*removals, *(name for move in moves for name in move)])):
            raise ValueError
    except (ValueError, KeyError, TypeError):
        raise ElasticMVSError(f"{path}: damaged") from None
    for name in removals:
        (folder / name).unlink(missing_ok=True)
    for source, target in moves:
        if (folder / source).exists():
            (folder / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(folder / source, folder / target)  # a folder of maps may be a link to another disk
    path.unlink()
