"""What reading a scene may use of its caller."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Remember = Callable[[object, Callable[[], Any]], Any]
"""Takes all that a slow step depends on, and the step. Returns its result as JSON holds it, maybe from earlier."""


@dataclass(frozen=True)
class Reading:
    threads: int = 1
    in_flight: int = 1  # photos in memory at once
    scratch: Path | None = None  # a folder for temporary files; None for the system's
    remember: Remember = lambda _, compute: compute()
