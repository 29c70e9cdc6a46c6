"""What the stages work with: a device, working files, the other workers, and someone who watches."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

from elasticmvs.io.progress import Progress, silent
from elasticmvs.native.backend import Backend
from elasticmvs.native.threads import in_order
from elasticmvs.run.scratch import Scratch
from elasticmvs.run.team import ALONE, Team
from elasticmvs.scene.reading import Reading

Result = TypeVar("Result")

VERSION = version("elasticmvs")


def key_of(*inputs: object) -> str:
    """The inputs must be whole in their repr, which arrays are not."""
    return hashlib.sha256(repr((VERSION, inputs)).encode()).hexdigest()[:24]


class Workspace:
    def __init__(self, folder: Path, backend: Backend, progress: Progress = silent, team: Team = ALONE) -> None:
        self.backend, self.scratch, self.progress, self.team = backend, Scratch(folder, backend), progress, team
        self.seconds: dict[str, float] = {}

    @property
    def reading(self) -> Reading:
        def remember(inputs: object, compute: Callable[[], object]) -> object:
            return self.scratch.fact(key_of(inputs), compute)

        return Reading(self.backend.threads, self.backend.in_flight, self.scratch.folder, remember)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Counts the time, less that of the stages within it."""
        start = time.perf_counter() - sum(self.seconds.values())
        yield
        spent = time.perf_counter() - sum(self.seconds.values()) - start
        self.seconds[name] = round(self.seconds.get(name, 0) + spent, 3)

    def own_share(self, task: Callable[[int], Result], views: Sequence[int]) -> Iterator[Result]:
        return in_order(task, views[self.team.rank :: self.team.size], self.backend.in_flight, self.backend.stopping)

    def each(self, task: Callable[[int], object], views: Sequence[int], heard: Callable[[float], None]) -> None:
        """The team runs the task on all the views. `heard` is told the share that is done."""
        for done, _ in enumerate(self.own_share(task, views), 1):
            heard(min(done * self.team.size / len(views), 1))
        self.team.wait()

    def gather(self, task: Callable[[int], Result], views: Sequence[int]) -> Iterator[Result]:
        """The leader gets all the results, in order. The others must exhaust this too, and get none."""
        own = self.own_share(task, views)
        for _ in views[:: self.team.size]:
            yield from (result for result in self.team.collect(next(own, None)) if result is not None)

    def lacking(self, is_done: Callable[[int], bool], views: Sequence[int]) -> list[int]:
        return self.team.decide(lambda: [view for view in views if not is_done(view)])
