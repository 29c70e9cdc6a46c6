"""The `elasticmvs` command."""

import sys
from collections.abc import Sequence
from dataclasses import is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from jsonargparse import ArgumentParser, Namespace

from elasticmvs.cli.console import print_summary, reporting
from elasticmvs.config import read_options
from elasticmvs.errors import ElasticMVSError
from elasticmvs.fusion.options import FusionOptions
from elasticmvs.native.backend import Device
from elasticmvs.options import Options
from elasticmvs.pipeline import fuse, reconstruct
from elasticmvs.run.folder import CONFIG, read_record
from elasticmvs.stereo.options import StereoOptions


class Parser(ArgumentParser):
    """Reports a mistake in one line, where jsonargparse would print the whole usage."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise ElasticMVSError(" ".join(message.split()))


def build_parser(defaults: Options) -> Parser:
    parser = Parser(prog="elasticmvs", description="Posed photos to depth maps and a dense point cloud.")
    parser.add_argument("--version", action="version", version=version("elasticmvs"))
    commands = parser.add_subcommands(dest="command")

    command = Parser(description="Reconstruct a scene.")
    command.add_argument("scene", type=str, help="A folder with images/ and cams/.")
    command.add_argument("--out", type=str, required=True, help="The folder to write.")
    command.add_argument("--config", type=str, help="Options as YAML. The command line overrides them.")
    command.add_class_arguments(Options, skip={"max_size", "stereo", "fusion"}, as_group=False)
    command.add_argument("--max-size", dest="max_size", type=int, help="Longer photos are reduced to it, in pixels.")
    command.set_defaults({name: value for name, value in vars(defaults).items() if not is_dataclass(value)})
    command.add_argument("--stereo", type=StereoOptions, default=defaults.stereo)
    command.add_argument("--fusion", type=FusionOptions, default=defaults.fusion)
    commands.add_subcommand("reconstruct", command, help=command.description)

    command = Parser(description="Fuse a finished run again. Options that are not given stay as in its config.yaml.")
    command.add_argument("run", type=str, help="A folder that `reconstruct` wrote.")
    command.add_argument("--fusion", type=FusionOptions, default=defaults.fusion)
    add_device_arguments(command)
    commands.add_subcommand("fuse", command, help=command.description)

    command = Parser(description="Render a small scene, reconstruct it, and score the result.")
    command.add_argument("--out", type=str, required=True, help="The folder to write.")
    add_device_arguments(command)
    commands.add_subcommand("demo", command, help=command.description)
    return parser


def add_device_arguments(command: Parser) -> None:
    command.add_argument("--device", type=Device, default="auto", help="Where the kernels run.")
    command.add_argument("--threads", type=int, default=0, help="CPU threads; 0 takes every core.")


def parse(arguments: Sequence[str]) -> tuple[str, Namespace]:
    """Parses twice where the arguments name a file of options: that file gives the defaults."""
    parser = build_parser(Options())
    parsed = parser.parse_args(list(arguments))
    command = parsed.command
    if command == "fuse":
        read_record(Path(parsed.fuse.run))
    stored = Path(parsed.fuse.run, CONFIG) if command == "fuse" else parsed[command].get("config")
    if stored:
        parser = build_parser(read_options(stored))
        parsed = parser.parse_args(list(arguments))
    return command, parser.instantiate(parsed)[command]


def run(command: str, given: Namespace) -> None:
    with reporting() as progress:
        if command == "reconstruct":
            options = Options(**{name: given[name] for name in Options.__dataclass_fields__})
            summary, remark = reconstruct(given.scene, given.out, options, progress), ""
        elif command == "fuse":
            summary, remark = fuse(given.run, given.fusion, progress, given.device, given.threads), ""
        else:
            from elasticmvs.demo import run_demo

            demo = run_demo(Path(given.out), Options(device=given.device, threads=given.threads), progress)
            summary, remark = demo.summary, str(demo)
    print_summary(summary, remark)


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        run(*parse(sys.argv[1:] if arguments is None else arguments))
    except ElasticMVSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return 0
