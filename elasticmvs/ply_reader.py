"""The vertices of a PLY file as any tool writes it, in batches."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from elasticmvs.arrays import Array
from elasticmvs.errors import ElasticMVSError
from elasticmvs.export.ply import TYPE_NAMES, XYZ, columns

TYPES = {name: code for code, plain in TYPE_NAMES.items() for name in (plain, np.dtype(code).name)}
ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
BATCH, MOST_HEADER_LINES = 1 << 18, 4096


@dataclass
class Element:
    name: str
    count: int
    scalars: list[tuple[str, str]] = field(default_factory=list)  # those before any list
    has_list: bool = False


class PlyFile:
    """`layout` is the vertices' record type, and `count` their number."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            try:
                self.order, elements = parse_header(file)
                place = [element.name for element in elements].index("vertex")
                self.layout = np.dtype(elements[place].scalars)
            except (ValueError, KeyError, IndexError):
                raise ElasticMVSError(f"{path}: not a PLY file with vertices, or its header is damaged") from None
            self.start = file.tell()
        self.count, self.before = elements[place].count, elements[:place]
        self.has_faces = any(element.name == "face" and element.count for element in elements)
        self.names = self.layout.names or ()
        if not set(XYZ) <= set(self.names):
            raise ElasticMVSError(f"{path}: its vertices have no x, y and z")
        if self.order:
            if any(element.has_list and element.count for element in elements[: place + 1]):
                raise ElasticMVSError(f"{path}: has a list property in or before its vertices; save it without")
            self.start += sum(e.count * sum(int(code[1]) for _, code in e.scalars) for e in self.before)
        least_bytes = self.layout.itemsize if self.order else 2 * len(self.names)
        skipped = sum(element.count for element in self.before if not self.order)
        if self.start + skipped + self.count * least_bytes > path.stat().st_size + (not self.order):
            raise self.cut_short()

    def cut_short(self) -> ElasticMVSError:
        return ElasticMVSError(f"{self.path}: cut short: it holds fewer than the {self.count:,} points that it states")

    def batches(self) -> Iterator[Array]:
        with self.path.open("rb") as file:
            file.seek(self.start)
            lines = islice(filter(bytes.strip, file), sum(element.count for element in self.before), None)
            for first in range(0, self.count, BATCH):
                count = min(BATCH, self.count - first)
                if self.order:
                    yield np.fromfile(file, self.layout.newbyteorder(self.order), count).astype(self.layout, copy=False)  # type: ignore[arg-type]
                else:
                    yield self.parse_lines(list(islice(lines, count)), count)

    def parse_lines(self, lines: list[bytes], count: int) -> Array:
        if len(lines) < count:
            raise self.cut_short()
        try:
            # Some tools write a decimal comma, and some 255.0 for a uchar.
            table = np.loadtxt(
                [line.replace(b",", b".") for line in lines], usecols=range(len(self.names)), ndmin=2, comments=None
            )
        except ValueError as error:
            raise ElasticMVSError(f"{self.path}: a vertex is damaged: {str(error)[:100]}") from None
        # Text keeps all its digits, whatever type the header names.
        layout = [(name, "f8" if name in XYZ else self.layout[name]) for name in self.names]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return np.asarray(np.rec.fromarrays(list(table.T), dtype=layout))


def parse_header(file: BinaryIO) -> tuple[str, list[Element]]:
    lines = (file.readline(4096).removeprefix(b"\xef\xbb\xbf").lower().split() for _ in range(MOST_HEADER_LINES))
    if next(lines) != [b"ply"]:
        raise ValueError
    order, elements = None, []
    for line in filter(None, lines):
        keyword, *words = (word.decode("ascii", "replace") for word in line)
        if keyword == "format":
            order = ORDERS[words[0]]
        elif keyword == "element" and words[1].isdecimal():
            elements.append(Element(words[0], int(words[1])))
        elif keyword == "property":
            elements[-1].has_list |= words[0] == "list"
            elements[-1].scalars += [] if elements[-1].has_list else [(words[1], TYPES[words[0]])]
        elif keyword == "end_header" and order is not None:
            return order, elements
        elif keyword not in ("comment", "obj_info"):
            break
    raise ValueError


def read_vertices(path: Path, most: int | None = None) -> Array:
    """All of them, or an evenly spread sample of no more than `most`."""
    file = PlyFile(path)
    if not most or file.count <= most:
        return np.concatenate(list(file.batches()) or [np.empty(0, file.layout)])
    random = np.random.default_rng(0)
    shares = (batch[random.integers(len(batch), size=len(batch) * most // file.count)] for batch in file.batches())
    return np.concatenate(list(shares))


def read_positions(path: str | Path) -> Array:
    """(n, 3) float64, finite and not empty."""
    file = PlyFile(Path(path))
    if not file.count:
        raise ElasticMVSError(f"{path}: the cloud is empty")
    positions = np.empty((file.count, 3))
    for first, batch in zip(range(0, file.count, BATCH), file.batches(), strict=True):
        with np.errstate(invalid="ignore"):
            positions[first : first + BATCH] = columns(batch)
        if not (np.abs(positions[first : first + BATCH]) < 1e30).all():
            raise ElasticMVSError(f"{path}: holds points that are NaN or infinite")
    return positions
