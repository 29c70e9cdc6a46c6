"""The `elasticmvs` command."""

import sys
from collections.abc import Sequence
from pathlib import Path

from jsonargparse import Namespace

from elasticmvs.cli.arguments import parse, pick
from elasticmvs.cli.console import describe, reporting
from elasticmvs.errors import ElasticMVSError
from elasticmvs.options import Options
from elasticmvs.parts.training import require_training_libraries
from elasticmvs.parts.training.options import TrainingOptions
from elasticmvs.pipeline import fuse, reconstruct
from elasticmvs.work import Progress


def run(command: str, given: Namespace, progress: Progress) -> str:
    """Returns the closing words."""
    if command == "reconstruct":
        return describe(reconstruct(given.scene, given.out, pick(Options, given), progress))
    if command == "fuse":
        return describe(fuse(given.run, given.fusion, progress, given.device, given.threads))
    if command == "train":
        require_training_libraries("training", "torch", "tensorboard", "PIL")
        from elasticmvs.parts.training.trainer import train

        weights = train(list(map(Path, given.data)), Path(given.out), pick(TrainingOptions, given), progress)
        return f"Weights in {weights}; use them with `elasticmvs reconstruct --parts {weights}`"
    from elasticmvs.demo import run_demo

    demo = run_demo(Path(given.out), Options(device=given.device, threads=given.threads), progress)
    return f"{describe(demo.summary)}\n{demo}"


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        command, given = parse(sys.argv[1:] if arguments is None else arguments)
        with reporting() as progress:
            closing_words = run(command, given, progress)
    except ElasticMVSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    print(closing_words)
    return 0
