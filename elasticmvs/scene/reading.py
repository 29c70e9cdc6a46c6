"""What reading a scene may use of its caller."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from elasticmvs.io.progress import Progress, silent

Remember = Callable[[object, Callable[[], Any]], Any]
"""Takes all that a slow step depends on, and the step. Returns its result as JSON holds it, maybe from earlier."""
KnownDistance = tuple[str, str, float]
"""Two photos, and the metres between their cameras."""


@dataclass(frozen=True)
class Reading:
    threads: int = 1
    in_flight: int = 1  # photos in memory at once
    scratch: Path | None = None  # a folder for working files; None for the system's
    remember: Remember = lambda _, compute: compute()
    progress: Progress = silent
    max_size: int = 2048  # pixels that stereo will reduce photos to
    derived: Path | None = None  # a folder for the frames and masks that the views will refer to
    gps: bool = True  # this and the next two are those of Options
    scale: KnownDistance | None = None
    mask_fixed: bool = True
