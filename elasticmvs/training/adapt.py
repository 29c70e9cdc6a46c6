"""Tunes the network on the scene at hand, from the draft of its own depth maps."""

from dataclasses import replace
from pathlib import Path

import torch

from elasticmvs.io.progress import Progress
from elasticmvs.parts.embedder import reduced_photo
from elasticmvs.parts.weights import Weights
from elasticmvs.stereo.maps import DepthMaps
from elasticmvs.stereo.patchmatch import PatchMatch
from elasticmvs.training.labels import LabelledView
from elasticmvs.training.learner import Learner
from elasticmvs.training.options import TrainingOptions
from elasticmvs.training.samples import draw_batch

ADAPTATION = TrainingOptions(steps=60, batch=2, learning_rate=3e-4, min_confidence=0.3)


def adapt(weights: Weights, matcher: PatchMatch) -> Weights:
    """Runs the matcher as far as its first pass at full size, and returns the weights tuned on what it found."""
    space = matcher.space

    def label_file(index: int) -> Path:
        return space.scratch.path("labels", matcher.keys[index] + ".npz")

    def store(index: int, maps: DepthMaps) -> None:
        photo, step = reduced_photo(matcher.inputs.photo(index), maps.step)
        LabelledView.of([photo], matcher.views[index].camera, maps.thinned_to(step)).write(label_file(index))

    passes_left = len(matcher.stages) - 1 - [stage.image_step for stage in matcher.stages].index(1, 1)
    matcher.run(store, lambda index: label_file(index).exists(), passes_left)
    options = replace(ADAPTATION, seed=matcher.seed, device="cpu" if space.backend.name == "cpu" else "auto")
    with space.stage("adapt"):
        return space.team.decide(
            lambda: tune(weights, list(map(label_file, matcher.everyone)), options, space.progress)
        )


def tune(weights: Weights, files: list[Path], options: TrainingOptions, progress: Progress) -> Weights:
    learner, threads = Learner(options, weights), torch.get_num_threads()
    torch.set_num_threads(1)  # gradients are summed in an order that depends on it
    try:
        for step in range(options.steps):
            learner.learn(draw_batch(files, options, step), step)
            progress("Adapting the network", (step + 1) / options.steps)
    finally:
        torch.set_num_threads(threads)
    return learner.network.export()
