"""Experiments on the embedding."""

import json
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ablation import baselines
from ablation.figures import highlighted, part_of, picture_grid, save
from ablation.stereo import UNSEEN_SEED
from elasticmvs.errors import ElasticMVSError
from elasticmvs.evaluation.benchmark import SCORES, score
from elasticmvs.geometry.arrays import Array
from elasticmvs.native.backend import cpu_backend
from elasticmvs.native.threads import usable_cores
from elasticmvs.options import Options
from elasticmvs.parts.embedder import Embed, Embedder
from elasticmvs.parts.weights import BUNDLED, read_weights
from elasticmvs.pipeline import reconstruct
from elasticmvs.synthetic.generate import HEIGHT, WIDTH, random_scene, rig_cameras
from elasticmvs.synthetic.render import render
from elasticmvs.training.labels import LabelFiles
from elasticmvs.training.learner import Learner
from elasticmvs.training.options import TrainingOptions
from elasticmvs.training.samples import draw_batch

CHOSEN = (UNSEEN_SEED, 60, 50), (UNSEEN_SEED + 1, 160, 200), (UNSEEN_SEED + 2, 160, 130)  # a scene's seed, and a pixel


def unseen_photo(seed: int) -> Array:
    layout, world, focal = random_scene(seed, WIDTH, HEIGHT)
    return render(world, rig_cameras(layout, focal)[0], layout.random)[0]


def embeddings(scenes: Path, scorer: Path, weights: Path = BUNDLED, only: list[str] | None = None) -> None:
    """Score the same kernel fed with other embeddings.

    Args:
        scenes: A folder with one folder per scene.
        scorer: A Python script that takes a scene and a cloud, and prints its scores as JSON.
        weights: The learned network.
        only: Which of off, learned, colour, slic and untrained to run.
    """
    backend = cpu_backend(usable_cores())
    embeds: dict[str, Embed | None] = {
        "off": None,
        "learned": Embedder(read_weights(weights), backend),
        "colour": baselines.colour_and_position,
        "slic": baselines.superpixels,
        "untrained": Embedder(baselines.untrained_weights(), backend),
    }
    for name in only or embeds:
        scores = {}
        for scene in sorted(path for path in scenes.iterdir() if path.is_dir()):
            with tempfile.TemporaryDirectory() as run:
                reconstruct(scene, run, Options(parts="off"), embed=embeds[name])
                scores[scene.name] = score(scorer, scene, Path(run))
        means = {kind: round(float(np.mean([one[kind] for one in scores.values()])), 1) for kind in SCORES}
        print(
            json.dumps({"embedding": name, **means, "scenes": {scene: one["f"] for scene, one in scores.items()}}),
            flush=True,
        )


def parts(out: Path, weights: Path = BUNDLED) -> None:
    """Draw the part of a chosen pixel, beside its SLIC superpixel and its cluster of pretrained features."""
    embedder, rows = Embedder(read_weights(weights), cpu_backend(usable_cores())), []
    for seed, x, y in CHOSEN:
        photo = unseen_photo(seed)
        labels = baselines.slic_labels(photo), baselines.pretrained_clusters(photo)
        masks = [*(one == one[y, x] for one in labels), part_of(embedder.embed(photo), x, y)]
        rows.append([photo, *(highlighted(photo, mask, x, y) for mask in masks)])
    save(picture_grid(rows, ["photo", "SLIC", "pretrained clusters", "elastic part"])[0], out / "parts.jpg")


def losses(out: Path, labels: Path, steps: int = 600, seeds: int = 3) -> None:
    """Train from scratch in full, without confidence, and without the concentration loss, and compare.

    Args:
        out: The folder for the picture.
        labels: labels/without-parts of a training folder. Every tenth scene is held out.
        steps: Per training.
        seeds: Trainings per variant. Each figure is printed per seed.
    """
    scenes = [sorted(folder.glob("*.npz")) for folder in sorted(labels.glob("[!.]*/"))]
    if len(scenes) < 2:
        raise ElasticMVSError(f"{labels}: holds the labels of fewer than two scenes")
    held_out = LabelFiles([path for scene in scenes[::10] for path in scene[:3]])
    training = LabelFiles([path for number, scene in enumerate(scenes) if number % 10 for path in scene])
    full = TrainingOptions(steps=steps)
    variants = {
        "full": full,
        "no confidence": replace(full, min_confidence=0),
        "no concentration": replace(full, concentration=0),
    }
    checks, photos = (
        [draw_batch(held_out, full, number) for number in range(20)],
        [unseen_photo(seed) for seed, _, _ in CHOSEN],
    )
    rows = [[photo] for photo in photos]
    for name, options in variants.items():
        means: dict[str, list[float]] = defaultdict(list)
        for seed in range(seeds):
            learner = Learner(seeded := replace(options, seed=seed), None)
            for step in range(steps):
                learner.learn(draw_batch(training, seeded, step), step)
            learner.network.eval()
            with torch.no_grad():
                results = [learner.losses(batch) for batch in checks]
            for kind in vars(results[0]):
                means[kind].append(round(float(np.mean([vars(one)[kind].item() for one in results])), 4))
        print(json.dumps({"training": name, **means}), flush=True)
        embedder = Embedder(learner.network.export(), cpu_backend(usable_cores()))
        for row, photo, (_, x, y) in zip(rows, photos, CHOSEN, strict=True):
            row.append(highlighted(photo, part_of(embedder.embed(photo), x, y), x, y))
    save(picture_grid(rows, ["photo", *variants])[0], out / "losses.jpg")
