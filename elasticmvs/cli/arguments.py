"""The command line. Most arguments come from the options' dataclasses."""

from collections.abc import Sequence
from dataclasses import is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn, TypeVar

from jsonargparse import ActionYesNo, ArgumentParser, Namespace

from elasticmvs.config import read_options
from elasticmvs.errors import ElasticMVSError
from elasticmvs.fusion.options import FusionOptions
from elasticmvs.native.backend import Device
from elasticmvs.options import Options
from elasticmvs.parts.training.options import TrainingOptions
from elasticmvs.run.folder import CONFIG, read_record
from elasticmvs.stereo.options import StereoOptions

AnyOptions = TypeVar("AnyOptions", Options, TrainingOptions)


class Parser(ArgumentParser):
    """Reports a mistake in one line, where jsonargparse would print the whole usage."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise ElasticMVSError(" ".join(message.split()))

    def add_out(self) -> None:
        self.add_argument("--out", type=str, required=True, help="The folder to write.")

    def add_config(self) -> None:
        self.add_argument("--config", type=str, help="Options as YAML. The command line overrides them.")

    def add_device(self) -> None:
        self.add_argument("--device", type=Device, default="auto", help="Where the kernels run.")
        self.add_argument("--threads", type=int, default=0, help="CPU threads; 0 takes every core.")


def reconstruct_parser(defaults: Options) -> Parser:
    parser = Parser(description="Reconstruct a scene.")
    parser.add_argument("scene", type=str, help="A folder with images/ and cams/.")
    parser.add_out()
    parser.add_config()
    parser.add_class_arguments(Options, skip={"max_size", "adapt", "stereo", "fusion"}, as_group=False)
    parser.add_argument("--max-size", dest="max_size", type=int, help="Longer photos are reduced to it, in pixels.")
    parser.add_argument("--adapt", action=ActionYesNo, help="Tune the parts network on this scene. Needs torch.")
    parser.set_defaults({name: value for name, value in vars(defaults).items() if not is_dataclass(value)})
    parser.add_argument("--stereo", type=StereoOptions, default=defaults.stereo)
    parser.add_argument("--fusion", type=FusionOptions, default=defaults.fusion)
    return parser


def fuse_parser(defaults: Options) -> Parser:
    parser = Parser(description="Fuse a finished run again. Options that are not given stay as in its config.yaml.")
    parser.add_argument("run", type=str, help="A folder that `reconstruct` wrote.")
    parser.add_argument("--fusion", type=FusionOptions, default=defaults.fusion)
    parser.add_device()
    return parser


def demo_parser() -> Parser:
    parser = Parser(description="Render a small scene, reconstruct it, and score the result.")
    parser.add_out()
    parser.add_device()
    return parser


def train_parser(defaults: TrainingOptions) -> Parser:
    parser = Parser(description="Train the parts network, or go on from the checkpoint in the output folder.")
    parser.add_argument(
        "--data", type=str, nargs="+", required=True, help="DTU for MVSNet, or folders of posed scenes."
    )
    parser.add_out()
    parser.add_config()
    parser.add_class_arguments(TrainingOptions, as_group=False)
    parser.set_defaults(vars(defaults))
    return parser


def parse_with(arguments: Sequence[str], options: Options, training: TrainingOptions) -> tuple[str, Namespace]:
    parser = Parser(prog="elasticmvs", description="Posed photos to depth maps and a dense point cloud.")
    parser.add_argument("--version", action="version", version=version("elasticmvs"))
    commands = parser.add_subcommands(dest="command")
    parsers = reconstruct_parser(options), fuse_parser(options), demo_parser(), train_parser(training)
    for name, command in zip(("reconstruct", "fuse", "demo", "train"), parsers, strict=True):
        commands.add_subcommand(name, command, help=command.description)
    parsed = parser.parse_args(list(arguments))
    return parsed.command, parser.instantiate(parsed)[parsed.command]


def parse(arguments: Sequence[str]) -> tuple[str, Namespace]:
    """Parses twice where the arguments name a file of options: that file gives the defaults."""
    command, given = parse_with(arguments, Options(), TrainingOptions())
    if command == "fuse":
        read_record(Path(given.run))
    stored = Path(given.run, CONFIG) if command == "fuse" else given.get("config")
    if not stored:
        return command, given
    if command == "train":
        return parse_with(arguments, Options(), read_options(stored, TrainingOptions))
    return parse_with(arguments, read_options(stored, Options), TrainingOptions())


def pick(kind: type[AnyOptions], given: Namespace) -> AnyOptions:
    return kind(**{name: given[name] for name in kind.__dataclass_fields__})
