"""The command that trains."""

from collections.abc import Sequence
from pathlib import Path

from elasticmvs.cli.parsers import OptionsParser, parse_options
from elasticmvs.errors import require_libraries
from elasticmvs.parts.training.options import TrainingOptions
from elasticmvs.team import joined_team
from elasticmvs.work import Progress


def parts_parser(defaults: TrainingOptions) -> OptionsParser:
    parser = OptionsParser(prog="elasticmvs train", description="It goes on from a checkpoint in the output folder.")
    parser.add_argument(
        "--data", type=str, nargs="+", required=True, help="DTU for MVSNet, or folders of posed scenes."
    )
    parser.add_out()
    parser.add_options(defaults)
    return parser


def train(arguments: Sequence[str], progress: Progress) -> str:
    given, options = parse_options(parts_parser, TrainingOptions, arguments)
    require_libraries("training", "train", "torch", "tensorboard")
    from elasticmvs.parts.training import trainer

    with joined_team() as team:
        weights = trainer.train(list(map(Path, given.data)), Path(given.out), options, progress, team)
    return f"Weights in {weights}; use them with `elasticmvs reconstruct --parts {weights}`" if team.leads else ""
