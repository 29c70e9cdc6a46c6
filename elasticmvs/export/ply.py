"""Binary PLY, written as the points arrive."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from elasticmvs.fusion.fuse import Points


def header(count: int, precise: bool) -> bytes:
    """Its length does not depend on the count, so that it can be rewritten in place."""
    properties = [
        *(f"{'double' if precise else 'float'} {axis}" for axis in "xyz"),
        *(f"float n{axis}" for axis in "xyz"),
        *(f"uchar {channel}" for channel in ("red", "green", "blue")),
        "float confidence",
    ]
    lines = [
        "ply",
        "format binary_little_endian 1.0",
        "comment ElasticMVS" + "." * (20 - len(str(count))),
        f"element vertex {count}",
        *(f"property {entry}" for entry in properties),
        "end_header\n",
    ]
    return "\n".join(lines).encode()


def vertex_type(precise: bool) -> np.dtype[np.void]:
    position = "<f8" if precise else "<f4"
    return np.dtype([("positions", position, 3), ("normals", "<f4", 3), ("colours", "u1", 3), ("confidence", "<f4")])


def write_ply(path: Path, batches: Iterable[Points], precise: bool) -> int:
    """Returns the number of points. `precise` writes positions as doubles."""
    count, layout = 0, vertex_type(precise)
    with path.open("wb") as file:
        file.write(header(0, precise))
        for points in batches:
            vertices = np.empty(len(points.positions), layout)
            for name in layout.names or ():
                vertices[name] = getattr(points, name)
            file.write(vertices.data)
            count += len(vertices)
        file.seek(0)
        file.write(header(count, precise))
    return count


def read_own_ply(path: Path) -> Points:
    """Reads back what write_ply wrote."""
    with path.open("rb") as file:
        lines = list(iter(file.readline, b"end_header\n"))
        vertices = np.fromfile(file, vertex_type(b"property double x\n" in lines))
    return Points(vertices["positions"].astype(float), vertices["normals"], vertices["colours"], vertices["confidence"])
