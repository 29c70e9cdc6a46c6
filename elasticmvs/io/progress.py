"""Telling the caller how far a stage has come."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with a stage's name and the share of it that is done."""


def silent(stage: str, done: float) -> None:
    """Progress that nobody watches."""
