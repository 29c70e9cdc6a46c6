"""Tunes the network on the scene at hand, from the draft of its own depth maps."""

from dataclasses import replace
from pathlib import Path

import torch

from elasticmvs.parts.embedder import reduced_photo
from elasticmvs.parts.training.labels import LabelledView
from elasticmvs.parts.training.learner import Learner
from elasticmvs.parts.training.options import TrainingOptions
from elasticmvs.parts.training.samples import draw_batch
from elasticmvs.parts.weights import Weights
from elasticmvs.scene.photos import load_photo
from elasticmvs.stereo.maps import DepthMaps
from elasticmvs.stereo.patchmatch import PatchMatch
from elasticmvs.work import Progress

ADAPTATION = TrainingOptions(steps=60, batch=2, learning_rate=3e-4, min_confidence=0.3)


def adapt(weights: Weights, matcher: PatchMatch, folder: Path, progress: Progress) -> Weights:
    """Runs the matcher as far as its first pass at full size, and returns the weights tuned on what it found."""
    folder.mkdir()

    def store(index: int, maps: DepthMaps) -> None:
        view = matcher.views[index]
        photo, step = reduced_photo(load_photo(view), maps.step)
        LabelledView.of([photo], view.camera, maps.thinned_to(step)).write(folder / f"{index}.npz")

    matcher.run(store, progress, passes_left=sum(stage.image_step == 1 for stage in matcher.passes[1:]) - 1)

    options = replace(ADAPTATION, seed=matcher.seed, device="cpu" if matcher.backend.name == "cpu" else "auto")
    learner, files, threads = Learner(options, weights), sorted(folder.iterdir()), torch.get_num_threads()
    torch.set_num_threads(1)  # gradients are summed in an order that depends on it
    try:
        for step in range(options.steps):
            learner.learn(draw_batch(files, options, step), step)
            progress("Adapting the network", (step + 1) / options.steps)
    finally:
        torch.set_num_threads(threads)
    return learner.network.export()
