"""Random rooms and table tops. Units are metres."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from elasticmvs.geometry.arrays import Array
from elasticmvs.synthetic.shapes import Box, Cylinder, Shape, Sphere, Triple, rotation

Role = Literal["wall", "floor", "picture", "furniture", "object", "backdrop"]


def triple(values: Any) -> Triple:
    x, y, z = map(float, values)
    return x, y, z


@dataclass
class Layout:
    """Shapes of one group share a material."""

    random: np.random.Generator
    shapes: list[Shape] = field(default_factory=list)
    groups: list[int] = field(default_factory=list)
    roles: list[Role] = field(default_factory=list)  # per group
    eye: Triple = (0, 0, 0)
    target: Triple = (0, 0, 0)
    lamp: Triple = (0, 0, 0)
    scale: float = 1.0  # a typical distance from the eye

    def group(self, role: Role, place: Any = (0, 0, 0), degrees: float = 0) -> Callable[..., None]:
        """Starts a group, and returns a function that adds shapes in its frame: turned about z, then moved."""
        self.roles.append(role)
        number, turn = len(self.roles) - 1, rotation((0, 0, 1), degrees)

        def add(kind: type[Shape], centre: Any, half: Any, tilt: Array | None = None) -> None:
            self.shapes.append(kind(triple(place + turn @ centre), triple(half), turn if tilt is None else turn @ tilt))
            self.groups.append(number)

        return add

    def tilt(self, most: float = 90) -> Array:
        return rotation(triple(self.random.normal(size=3)), self.random.uniform(0, most))


def add_object(layout: Layout, place: Any, size: float) -> None:
    """A box, ball, can, stick or leaning board that stands at `place`."""
    random = layout.random
    add, (x, y, z) = layout.group("object", place, random.uniform(0, 90)), size * random.uniform(0.4, 1.2, 3)
    kind = random.integers(7)
    if kind <= 1:
        add(Box, (0, 0, z), (x, y, z))
    elif kind == 2:
        add(Sphere, (0, 0, x), (x, x, x))
    elif kind == 3:
        add(Cylinder, (0, 0, 1.4 * z), (0.7 * x, 0.7 * x, 1.4 * z))
    elif kind == 4:
        add(Cylinder, (0, 0, 3 * z), (0.12 * x, 0.12 * x, 3 * z), layout.tilt(35))
    elif kind == 5:
        add(Box, (0, 0, 1.3 * z), (1.5 * x, 0.15 * y, 1.5 * z), layout.tilt(40))
    else:
        add(Cylinder, (0, 0, x), (x, x, 2 * z), rotation((1, 0, 0), 90))


def add_table(layout: Layout, place: Any, degrees: float) -> None:
    random = layout.random
    x, y, height, leg = random.uniform([0.3, 0.25, 0.4, 0.015], [0.9, 0.55, 0.9, 0.04])
    layout.group("furniture", place, degrees)(Box, (0, 0, height - leg), (x, y, leg))
    add, kind = layout.group("furniture", place, degrees), Box if random.random() < 0.5 else Cylinder
    for side_x, side_y in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
        add(kind, (side_x * (x - 0.06), side_y * (y - 0.06), height / 2 - leg), (leg, leg, height / 2 - leg))
    for _ in range(random.integers(4)):
        add_object(layout, place + np.array([*random.uniform(-0.7, 0.7, 2) * min(x, y), height]), 0.09)


def add_seat(layout: Layout, place: Any, degrees: float) -> None:
    random = layout.random
    add, (x, y, seat, back) = (
        layout.group("furniture", place, degrees),
        random.uniform([0.3, 0.3, 0.17, 0.35], [1, 0.5, 0.25, 0.5]),
    )
    add(Box, (0, 0, seat), (x, y, seat))
    add(Box, (0, y, back), (x, 0.1, back), rotation((1, 0, 0), random.uniform(-12, 0)))
    for side in (-1, 1) * int(random.integers(2)):
        add(Box, (side * (x + 0.08), 0, seat + 0.08), (0.08, y, seat + 0.08))
    for _ in range(random.integers(3)):
        layout.group("object", place, degrees)(
            Box, (random.uniform(-x, x), y - 0.2, 2 * seat + 0.15), (0.2, 0.05, 0.2), layout.tilt(30)
        )


def add_cupboard(layout: Layout, place: Any, degrees: float) -> None:
    x, y, z = layout.random.uniform([0.2, 0.15, 0.2], [0.8, 0.35, 1.0])
    layout.group("furniture", place, degrees)(Box, (0, 0, z), (x, y, z))
    for _ in range(layout.random.integers(3)):
        add_object(layout, place + np.array([*layout.random.uniform(-0.12, 0.12, 2), 2 * z]), 0.1)


def add_plant_or_lamp(layout: Layout, place: Any, degrees: float) -> None:
    random = layout.random
    add, (height, stem, top) = (
        layout.group("object", place, degrees),
        random.uniform([0.5, 0.01, 0.1], [1.7, 0.03, 0.22]),
    )
    add(Cylinder, (0, 0, height / 2), (stem, stem, height / 2))
    if random.random() < 0.6:
        layout.group("object", place)(Sphere if random.random() < 0.5 else Cylinder, (0, 0, height), (top, top, top))
        return
    for _ in range(7):
        add(Box, random.normal([0, 0, height], 0.13), (0.16, 0.04, 0.004), layout.tilt())


def add_wall(layout: Layout, place: Array, degrees: float, half_length: float, height: float) -> None:
    """In its own frame it runs along x, and the room lies at negative y."""
    random = layout.random
    layout.group("wall", place, degrees)(Box, (0, 0.5, height / 2), (half_length + 1, 0.5, height))
    if random.random() < 0.5:
        layout.group("furniture", place, degrees)(Box, (0, 0, 0), (half_length, 0.01, random.uniform(0.06, 0.14)))
    for _ in range(random.integers(4)):
        x, z, wide, tall, proud = random.uniform(
            [-half_length, 0.9, 0.1, 0.1, 0.001], [half_length, 2, 0.6, 0.5, 0.015]
        )
        layout.group("picture", place, degrees)(Box, (x, 0, z), (wide, proud, tall))
    for _ in range(random.integers(3)):
        x, wide, deep = random.uniform([-half_length, 0.1, 0.08], [half_length, 0.5, 0.45])
        if random.random() < 0.5:
            layout.group("wall", place, degrees)(Box, (x, 0, height / 2), (wide, deep, height / 2))
        else:
            layout.group("furniture", place, degrees)(Box, (x, 0, 1), (0.42, 0.01, 1))


def room(random: np.random.Generator) -> Layout:
    layout, (x, y, height) = Layout(random), random.uniform([1.4, 1.8, 2.3], [3, 3, 3.1])
    layout.group("floor")(Box, (0, 0, -0.5), (x + 1, y + 3, 0.5))
    layout.group("wall")(Box, (0, 0, height + 0.5), (x + 1, y + 3, 0.5))
    for place, degrees, half_length in (((0, y, 0), 0, x), ((x, 0, 0), -90, y + 2), ((-x, 0, 0), 90, y + 2)):
        add_wall(layout, np.array(place), degrees, half_length, height)
    if random.random() < 0.4:
        layout.group("picture")(Box, (*random.uniform(-1, 1, 2), 0), (*random.uniform(0.4, 1.2, 2), 0.003))
    pieces = add_table, add_seat, add_cupboard, add_plant_or_lamp
    for _ in range(random.integers(3, 8)):
        spot = random.uniform([0.3 - x, 1.6 - y, 0], [x - 0.3, y + 0.5, 0]).clip(max=[x, y - 0.4, 0])
        pieces[random.integers(len(pieces))](layout, spot, random.uniform(-60, 60) * random.integers(2))
    for _ in range(random.integers(3)):
        add_object(layout, random.uniform([-x, 1.6 - y, 0], [x, y, 0]), 0.2)
    layout.eye = triple(random.uniform([0.8 - x, -0.6 - y, 1], [x - 0.8, 0.3 - y, 1.8]))
    layout.target = triple(random.uniform([-x, 0, 0], [x, y, 1.5]))
    layout.lamp = triple(random.uniform([-0.7 * x, -y, height - 0.6], [0.7 * x, 0.6 * y, height - 0.2]))
    layout.scale = 3.0
    return layout


def table_top(random: np.random.Generator) -> Layout:
    layout, (x, y) = Layout(random), random.uniform(0.35, 0.9, 2)
    layout.group("floor", degrees=random.uniform(0, 90))(Box, (0, 0, -0.02), (x, y, 0.02))
    for _ in range(random.integers(8, 22)):
        add_object(layout, (*random.uniform(-0.7, 0.7, 2) * min(x, y), 0), random.uniform(0.04, 0.11))
    distance, elevation = random.uniform(0.7, 1.4), np.radians(random.uniform(8, 55))
    layout.eye = triple(distance * np.array([0, -np.cos(elevation), np.sin(elevation)]))
    layout.target = triple(random.normal([0, 0, 0.08], 0.05))
    # It faces the eye, far enough behind the table to count as another surface.
    facing = rotation((1, 0, 0), -np.degrees(elevation))
    layout.group("backdrop" if random.random() < 0.6 else "picture")(Box, facing @ [0, 1.6, 0], (9, 0.1, 9), facing)
    layout.lamp = triple(random.uniform([-1.5, -1.5, 0.8], [1.5, 0.3, 1.6]))
    layout.scale = 1.2
    return layout
