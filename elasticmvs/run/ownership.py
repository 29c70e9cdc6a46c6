"""Which files of a folder are a run's to replace. One that the user has changed is theirs, and is never lost."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from elasticmvs.errors import ElasticMVSError
from elasticmvs.io.damage import is_remnant, zeros_at_end
from elasticmvs.io.ply import header
from elasticmvs.io.ply_reader import PlyFile
from elasticmvs.run import folder
from elasticmvs.run.maps import SUFFIXES, map_path
from elasticmvs.run.record import read_views
from elasticmvs.run.resume import Finished
from elasticmvs.scene.names import brief

log = logging.getLogger(__name__)

# These describe the run, and are written anew with it.
DESCRIPTIONS = {Path(name) for name in (folder.CONFIG, folder.RECORD, folder.REPORT, folder.RESUME)}
OPENINGS = {folder.RECORD: b'{\n  "format_version"', folder.VIEWS: b'[\n{"name"'}


class EarlierRun:
    """What an earlier run left in `out`, if there was one. Paths are relative to that folder."""

    def __init__(self, out: Path) -> None:
        self.out, self.finished = out, Finished.read(out)
        self.files = {*map(Path, self.finished.files), *[Path(folder.RESUME)] * bool(self.finished.files)}
        # If its own lists are damaged, any file that a run writes may be the run's, or the user's.
        self.is_in_doubt = (out / folder.WORK / folder.JOURNAL).exists()
        if (out / folder.RECORD).exists():
            try:
                format_version = folder.read_record(out)["format_version"]
                names = [view.name for view in read_views(out / folder.VIEWS)]
                self.files = self.files or set(folder.files_of_run(names, format_version))
            except folder.NewerFormat:
                raise
            except (ElasticMVSError, FileNotFoundError):
                if not self.files and not all(self.began_as(name, start) for name, start in OPENINGS.items()):
                    raise
                self.is_in_doubt |= not self.files

    def began_as(self, name: str, opening: bytes) -> bool:
        """Whether a file may be what is left of one with that opening."""
        with suppress(FileNotFoundError), (self.out / name).open("rb") as file:
            return opening.startswith(file.read(len(opening)).rstrip(b"\0"))
        return name != folder.RECORD and (self.out / folder.RECORD).stat().st_size > 0

    def check_free(self, names: Iterable[str]) -> None:
        """Refuses to overwrite any file that no earlier run made."""
        for path in folder.files_of_run(names):
            taken = [path] if not self.is_in_doubt and path not in self.files and (self.out / path).exists() else []
            for found in taken + [parent for parent in path.parents if (self.out / parent).is_file()]:
                cause = "exists and is not from an earlier run; choose another folder"
                raise ElasticMVSError(f"{self.out / found}: {cause}")

    def is_changed(self, path: Path) -> bool:
        """Whether a file that exists may differ from what the run wrote."""
        if path.as_posix() in self.finished.files:
            return not self.finished.is_intact(self.out, path)
        return self.is_in_doubt or (path == Path(folder.CLOUD) and not self.cloud_is_as_recorded())

    def cloud_is_as_recorded(self) -> bool:
        """For a run without checksums. Other programs write a header of their own, and cleaning changes the count."""
        with suppress(ElasticMVSError, KeyError), (self.out / folder.CLOUD).open("rb") as file:
            cloud, points = PlyFile(self.out / folder.CLOUD), folder.read_record(self.out)["points"]
            return file.read(cloud.start) == header(points, cloud.layout)
        return False

    def set_aside(self, path: Path, new: Path | None) -> None:
        """Renames a result that is about to be replaced by `new`, or removed, if the user has changed it."""
        old = self.out / path
        if path in DESCRIPTIONS or not old.is_file() or not self.is_changed(path) or is_remnant(old, new):
            return
        places = (old.with_stem(f"{old.stem}.edited{f'-{n}' if n > 1 else ''}") for n in count(1))
        kept = old.rename(next(place for place in places if not place.exists()))
        log.warning("%s was changed after its run, and is kept as %s", old, kept.name)

    def check_maps(self, names: Iterable[str]) -> None:
        """Before they are fused again: a map that the user has changed is used as it is, but a damaged one is not."""
        paths = [map_path(kind, name) for name in names for kind in SUFFIXES]
        changed = [path for path in paths if (self.out / path).is_file() and self.is_changed(path)]
        for path in changed:
            if 2 * zeros_at_end(self.out / path) >= (self.out / path).stat().st_size:
                raise ElasticMVSError(f"{self.out / path}: damaged: it ends in zeros; `reconstruct` makes it again")
        if changed:
            log.warning("Changed since the run, and fused as they are: %s", brief(list(map(str, changed))))
