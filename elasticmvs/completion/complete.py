"""Completing the cloud of one object: what the network predicts is kept only where nothing was measured."""

from dataclasses import dataclass

import numpy as np
import torch

from elasticmvs.completion.frames import principal_frame, resampled
from elasticmvs.completion.model import ShapeModel
from elasticmvs.completion.networks import mean_distance
from elasticmvs.errors import ElasticMVSError
from elasticmvs.evaluation.cloud import checked_cloud, distances_to, tree_of
from elasticmvs.geometry.arrays import Array, dot, length, unit_length
from elasticmvs.geometry.thinning import thinned_to

LEAST_POINTS, WORKING_POINTS = 100, 2048
# Lengths are in the network's frame, where the cloud's root mean square radius is 0.3.
FLATTEST = 0.006  # standard deviation along the thinnest axis
GAP = 0.05  # a predicted point this far from every measured one stands for missing surface
STRAY, MOST_STRAYS = 0.06, 0.06  # no more than this share of the measured points may lie that far from the prediction
# Pairs of points that face each other, per pair that faces apart: up to 6 on a chair, and over 13 in a room.
MOST_CONCAVITY = 9
FITTING_STEPS, FITTING_RATE, CODE_PULL = 40, 0.02, 0.02


@dataclass(frozen=True, eq=False)
class Completion:
    added: Array  # (n, 3), in the cloud's frame
    normals: Array  # (n, 3), facing away from the shape's middle


def working_sample(cloud: Array) -> Array:
    """Evenly spread, and without lone points."""
    cloud = np.unique(cloud[:: len(cloud) // (100 * WORKING_POINTS) + 1], axis=0)
    if len(cloud) < LEAST_POINTS:
        raise ElasticMVSError(f"has only {len(cloud)} distinct points, and completion needs {LEAST_POINTS}")
    loneliness = tree_of(cloud).query(cloud, [8], workers=-1)[0][:, 0]
    cloud = cloud[loneliness <= 4 * np.median(loneliness)]
    return np.asarray(cloud[thinned_to(cloud, WORKING_POINTS)])


def fitted_prediction(model: ShapeModel, sample: Array) -> Array:
    """The decoded shape, with its code moved a little so that it passes through the measured points."""
    random, measured = np.random.default_rng(0), torch.from_numpy(sample[:: len(sample) // 700 + 1])[None]
    draws = np.stack([resampled(sample, model.options.input_points, random) for _ in range(8)])
    start = model.network.encoder(torch.from_numpy(draws)).mean(0, keepdim=True).detach()
    change, scale = torch.zeros_like(start, requires_grad=True), start.std()
    optimiser = torch.optim.Adam([change], FITTING_RATE)
    with torch.enable_grad():
        for _ in range(FITTING_STEPS):
            optimiser.zero_grad()
            misfit = mean_distance(measured, model.network.decoder(start + scale * change)).sum()
            torch.autograd.backward(misfit + CODE_PULL * change.square().mean())
            optimiser.step()
    return model.decode((start + scale * change).detach().numpy()).reshape(-1, 3)


def missing_of(predicted: Array, measured: Array) -> Array:
    """Which predicted points lie where no surface was measured. A sparse cloud's own gaps do not count."""
    tree = tree_of(measured)
    spacing = np.median(tree.query(measured[:: len(measured) // 2000 + 1], [4])[0])
    missing: Array = tree.query(predicted)[0] > max(GAP, spacing)
    return missing


def outward_normals(points: Array) -> Array:
    around = points[tree_of(points).query(points, 16)[1]]
    around = around - around.mean(1, keepdims=True)
    normals = np.linalg.eigh(around.swapaxes(1, 2) @ around)[1][..., 0]
    outward: Array = normals * np.where(dot(normals, points - points.mean(0)) < 0, -1, 1)[:, None]
    return outward


def is_seen_from_inside(cloud: Array, normals: Array) -> bool:
    first, second = np.random.default_rng(0).integers(len(cloud), size=(2, 20_000))
    way = cloud[second] - cloud[first]
    leaning = np.array([dot(way, unit_length(normals[first])), -dot(way, unit_length(normals[second]))])
    facing, apart = ((side * leaning > 0.1 * length(way)).all(0).mean() for side in (1, -1))
    return bool(facing > MOST_CONCAVITY * apart + 0.05)


def complete(cloud: Array, model: ShapeModel | None = None, normals: Array | None = None) -> Completion:
    """For a cloud (n, 3) of one object, in any position and units. `normals`, which face the cameras, tell a room."""
    cloud, model = checked_cloud(cloud, "cloud"), model or ShapeModel.load()
    if model.options.task != "complete" or not model.options.any_pose:
        raise ElasticMVSError("needs weights that were trained for the task complete, with any_pose")
    frame = principal_frame(sample := working_sample(cloud))
    sample = frame.enter(sample)
    if sample.std(0).min() < FLATTEST:
        raise ElasticMVSError("is flat, which tells nothing of the object behind it")
    if normals is not None and is_seen_from_inside(cloud, normals):
        raise ElasticMVSError("was seen from inside, as a room is; crop it to one object")
    predicted = fitted_prediction(model, sample)
    if (strays := np.mean(distances_to(predicted, sample) > STRAY)) > MOST_STRAYS:
        raise ElasticMVSError(
            f"is like no shape that the model knows: {strays:.0%} of it does not fit; crop it to one object"
        )
    missing = missing_of(predicted, frame.enter(cloud))
    if missing.mean() < 0.03:
        raise ElasticMVSError("has no open side: it is a whole object already, or a whole room")
    return Completion(frame.leave(predicted[missing]), outward_normals(predicted)[missing] @ frame.axes.T)
