"""checkpoint.pt: all that training needs to go on where it stopped."""

import pickle
from dataclasses import asdict
from pathlib import Path

import torch

from elasticmvs.errors import ElasticMVSError
from elasticmvs.parts.training.learner import Learner

FORMAT_VERSION = 1
FREE_TO_CHANGE = {"steps", "validate_every", "device"}


def write_checkpoint(path: Path, learner: Learner, step: int) -> None:
    unfinished = path.with_name(f".{path.name}.part")
    state = {"format_version": FORMAT_VERSION, "step": step, "options": asdict(learner.options), **learner.state()}
    torch.save(state, unfinished)
    unfinished.replace(path)


def resume(path: Path, learner: Learner) -> int:
    """Restores the learner, and returns the number of steps that are done."""
    try:
        state = torch.load(path, learner.device, weights_only=True)
        if state["format_version"] > FORMAT_VERSION:
            raise ElasticMVSError(f"{path}: format {state['format_version']} is newer than this ElasticMVS reads")
        for name, value in asdict(learner.options).items():
            if name not in FREE_TO_CHANGE and (stored := state["options"][name]) != value:
                raise ElasticMVSError(f"{path}: was trained with {name} {stored}, not {value}; choose another folder")
        learner.restore(state)
        return int(state["step"])
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, TypeError, ValueError):
        raise ElasticMVSError(f"{path}: damaged, or not a checkpoint of ElasticMVS") from None
