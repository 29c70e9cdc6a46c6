"""What a power cut leaves of a file that had not reached the disk: its start, and then zeros or nothing."""

from pathlib import Path

BLOCK = 1 << 20


def zeros_at_end(path: Path) -> int:
    with path.open("rb") as file:
        size = file.seek(0, 2)
        for end in range(size, 0, -BLOCK):
            start = file.seek(max(end - BLOCK, 0))
            if kept := file.read(end - start).rstrip(b"\0"):
                return size - start - len(kept)
    return size


def is_remnant(path: Path, whole: Path | None) -> bool:
    """Whether a file holds nothing but the start of `whole`, and zeros."""
    left = path.stat().st_size - zeros_at_end(path)
    if not left or not whole:
        return not left
    with path.open("rb") as own, whole.open("rb") as other:
        sizes = (min(BLOCK, left - start) for start in range(0, left, BLOCK))
        return all(own.read(size) == other.read(size) for size in sizes)
