"""The experiments of Son and Kim's supplement, on generated shapes that training never sees."""

import json
import multiprocessing
import tempfile
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch.utils.flop_counter import FlopCounterMode

from ablation.figures import save
from elasticmvs.completion.datasets import UNSEEN_SEED, generated_shapes, make_pair
from elasticmvs.completion.frames import box_frame
from elasticmvs.completion.learner import ShapeLearner
from elasticmvs.completion.model import ShapeModel
from elasticmvs.completion.networks import Phase, phase_at
from elasticmvs.completion.options import ShapeOptions, Task
from elasticmvs.completion.trainer import train
from elasticmvs.evaluation.sets import score_sets, score_shape
from elasticmvs.geometry.arrays import Array
from elasticmvs.native.threads import usable_cores

TEST_SEED = 2 * UNSEEN_SEED
SMALL = ShapeOptions(branching=(4, 2, 4, 4, 4), width=96, any_pose=False, input_points=128, loss_points=128, batch=32)
VARIANTS: dict[str, dict[str, Any]] = {
    "no growing": {"growing": False},
    "ver1": {"decoder": "mrt-ver1"},
    "ver2": {"decoder": "mrt-ver2"},
}


@cache
def mean_step_cost(options: ShapeOptions) -> float:
    """Floating-point operations in the matrix products of a step: the networks, the loss and the optimiser."""
    learner, shapes, costs = ShapeLearner(options), generated_shapes(0, 1, 1024), []
    for level in range(len(options.branching)):
        with FlopCounterMode(display=False) as counter:
            torch.autograd.backward(learner.loss(shapes, Phase(level), np.random.default_rng(0)))
            learner.optimisers.step(0.5)
        costs.append(counter.get_total_flops())
    return float(np.mean([costs[phase_at(step, options).level] for step in range(options.steps)]))


def run_trial(out: Path, base: ShapeOptions, count: int, trial: tuple[Task, str, int]) -> dict[str, Any]:
    torch.set_num_threads(1)
    (task, variant, seed), random = trial, np.random.default_rng(0)
    options = replace(base, **VARIANTS[variant])
    steps = round(base.steps * mean_step_cost(replace(base, growing=False)) / mean_step_cost(options))
    options = replace(options, task=task, seed=seed, steps=steps, validate_every=10**6)
    model = ShapeModel.load(train([], out / f"{task}-{variant.replace(' ', '-')}-{seed}", options))
    tests = list(map(generated_shapes(TEST_SEED, count, 1024).example, range(count)))
    given = np.stack([make_pair(test, options, random)[0] for test in tests])
    clouds, truths = model.network(torch.from_numpy(given)).numpy(), [test.whole[: options.points] for test in tests]
    scores = [vars(score_shape(cloud, truth)) for cloud, truth in zip(clouds, truths, strict=True)]
    result = {name: float(np.mean([one[name] for one in scores])) for name in ("cd", "emd", "f1", "f2", "f3")}
    if task == "generate":
        result |= vars(score_sets([box_frame(cloud).enter(cloud) for cloud in model.sample(count)], truths))
    return {"task": task, "variant": variant, "seed": seed, "steps": steps, **result}


def tables(out: Path, steps: int = 600, seeds: int = 3, shapes: int = 64) -> None:
    """Train MRTDecoder without growing, and as ver1 and ver2, at equal cost. Print each run, then mean and deviation.

    Args:
        out: Where the runs go. Finished ones are not trained again.
        steps: Of the runs without growing. The others get as many as cost the same.
        seeds: Runs per row.
        shapes: How many to score on. The auto-encoders of `generate` give the table for auto-encoding.
    """
    tasks: tuple[Task, ...] = "generate", "complete"
    base, results = replace(SMALL, steps=steps, gan_steps=1000, generated_shapes=1500), []
    with multiprocessing.get_context("spawn").Pool(usable_cores()) as pool:
        for result in pool.imap(partial(run_trial, out, base, shapes), product(tasks, VARIANTS, range(seeds))):
            results.append(result)
            print(json.dumps(result), flush=True)
    for first in range(0, len(results), seeds):
        rows = results[first : first + seeds]
        values = {name: [row[name] for row in rows] for name in list(rows[0])[4:]}
        cells = (f"{name} {np.mean(own):.4f} ± {np.std(own, ddof=seeds > 1):.4f}" for name, own in values.items())
        print(rows[0]["task"], rows[0]["variant"], *cells, sep="; ")


def growth(out: Path, steps: int = 2500, shape: int = 5) -> None:
    """Train an auto-encoder, and draw an unseen shape as it stands at the end of each phase."""
    options = replace(SMALL, task="autoencode", steps=steps, generated_shapes=1500)
    whole, clouds = generated_shapes(TEST_SEED, shape + 1, 2048).example(shape).whole, dict[int, Array]()

    def watch(learner: ShapeLearner, step: int) -> None:
        phase = phase_at(step, options)
        with torch.no_grad():
            clouds[phase.level] = (
                learner.network(torch.from_numpy(whole[None, : options.input_points]).to(learner.device), phase)[0]
                .cpu()
                .numpy()
            )

    with tempfile.TemporaryDirectory() as folder:
        train([], Path(folder), options, watch=watch)
    figure = Figure((10.8, 2.1), layout="constrained")
    panels = figure.subplots(1, len(clouds) + 1, subplot_kw={"projection": "3d"})
    for axes, cloud in zip(panels, [*clouds.values(), whole], strict=True):
        branch = "grey" if cloud is whole else [f"C{4 * k // len(cloud)}" for k in range(len(cloud))]
        axes.scatter(*cloud.T, s=max(120 / len(cloud) ** 0.6, 1), c=branch)
        axes.set(
            title="the shape" if cloud is whole else f"{len(cloud)} points",
            xlim=(-0.4, 0.4),
            ylim=(-0.4, 0.4),
            zlim=(-0.4, 0.4),
        )
        axes.set_axis_off()
    save(figure, out / "growth.png")
