"""The command that trains the parts network or, given a task, a point decoder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from elasticmvs.cli.parsers import OptionsParser, PlainParser, parse_options
from elasticmvs.completion.options import ShapeOptions
from elasticmvs.errors import require_libraries
from elasticmvs.io.config import read_yaml
from elasticmvs.io.progress import Progress
from elasticmvs.run.team import joined_team
from elasticmvs.training.options import TrainingOptions


def parser_for(defaults: Any) -> OptionsParser:
    description = "It goes on from a checkpoint in the output folder. With --task, it trains on shapes."
    parser, on_shapes = OptionsParser(prog="elasticmvs train", description=description), hasattr(defaults, "task")
    data = "Folders of clouds or meshes, or PCN; by default generated shapes." if on_shapes else "DTU, or posed scenes."
    parser.add_argument("--data", type=str, nargs="+", required=not on_shapes, help=data)
    parser.add_out()
    parser.add_options(defaults)
    return parser


def names_a_task(arguments: Sequence[str]) -> bool:
    parser = PlainParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--task")
    parser.add_argument("--config")
    given = parser.parse_known_args(arguments)[0]
    return bool(given.task or (given.config and "task" in read_yaml(given.config)))


def train(arguments: Sequence[str], progress: Progress) -> str:
    kind: Any = ShapeOptions if names_a_task(arguments) else TrainingOptions
    given, options = parse_options(parser_for, kind, arguments)
    require_libraries("training", "train", "torch", "tensorboard")
    from elasticmvs.completion import trainer as shapes
    from elasticmvs.training import trainer as parts

    with joined_team() as team:
        chosen: Any = shapes if kind is ShapeOptions else parts
        weights = chosen.train(list(map(Path, given.data or ())), Path(given.out), options, progress, team)
    use = "" if kind is ShapeOptions else f"; use them with `elasticmvs reconstruct --parts {weights}`"
    return f"Weights in {weights}{use}" if team.leads else ""
