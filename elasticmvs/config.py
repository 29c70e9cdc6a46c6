"""Options as YAML."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import yaml

from elasticmvs.errors import ElasticMVSError
from elasticmvs.files import write_whole

Dataclass = TypeVar("Dataclass")


def write_options(path: Path, options: Any) -> None:
    write_whole(path, yaml.safe_dump(asdict(options), sort_keys=False).encode())


def read_options(path: str | Path, kind: type[Dataclass]) -> Dataclass:
    """Options from a YAML file, such as a run's config.yaml. What it leaves out keeps its default."""
    from jsonargparse import ArgumentError, ArgumentParser

    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(kind, "options")
    try:
        # Every scalar stays text until its option's type reads it: to YAML, `parts: off` is a boolean.
        given = yaml.load(Path(path).read_bytes(), yaml.BaseLoader) or {}
        options: Dataclass = parser.instantiate(parser.parse_object({"options": given})).options
    except (yaml.YAMLError, ArgumentError, ElasticMVSError) as error:
        raise ElasticMVSError(f"{path}: {' '.join(str(error).split())}") from None
    return options
