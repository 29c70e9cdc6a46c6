"""How well `complete` does on shapes that training never sees."""

import json
import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from ablation.growing import TEST_SEED
from ablation.one_side import complete_from_one_side
from elasticmvs.completion.complete import complete, missing_of
from elasticmvs.completion.datasets import Shapes, generated_shapes
from elasticmvs.completion.frames import principal_frame
from elasticmvs.completion.generated import FAMILIES, generated_shape
from elasticmvs.completion.model import BUNDLED, ShapeModel
from elasticmvs.errors import ElasticMVSError
from elasticmvs.evaluation.sets import chamfer_distance
from elasticmvs.geometry.arrays import Array

PROBES = np.random.default_rng(0).uniform([-0.25, -0.4, -0.5], [0.25, 0.4, 0.5], (64, 3))
SHORTLIST = 30


def signature(partial: Array) -> Array:
    """Distances from fixed points of its principal frame."""
    distances: Array = cdist(PROBES, principal_frame(partial).enter(partial[:256])).min(1)
    return distances


class Library:
    """Every partial view of every training shape."""

    def __init__(self, shapes: Shapes) -> None:
        self.views = [
            (own, example.whole) for example in map(shapes.example, range(shapes.count)) for own in example.partials
        ]
        self.signatures = np.array([signature(own) for own, _ in self.views])

    def look_up(self, partial: Array) -> Array:
        """The whole shape whose view is nearest in Chamfer distance, in the frame of `partial`."""
        frame, shortlist = (
            principal_frame(partial),
            cdist([signature(partial)], self.signatures)[0].argsort()[:SHORTLIST],
        )
        views = [self.views[index] for index in shortlist]
        own, whole = min(
            views, key=lambda view: chamfer_distance(principal_frame(view[0]).enter(view[0]), frame.enter(partial))
        )
        return frame.leave(principal_frame(own).enter(whole))


def completion(weights: Path = BUNDLED, shapes: int = 160, lookup: bool = True) -> None:
    """Print mean Chamfer distances to the whole shape, for what one camera sees of shapes in random poses.

    A cloud that is refused counts as it is. The looked-up shape is joined with the partial cloud as a prediction is.
    """
    model, random, rows, refused = ShapeModel.load(weights), np.random.default_rng(0), [], 0
    library = Library(generated_shapes(0, model.options.generated_shapes, model.options.points)) if lookup else None
    for index in range(shapes):
        whole, seen = generated_shape(TEST_SEED + index, 4096)
        whole = Rotation.from_quat(random.normal(size=4)).apply(whole / np.ptp(whole, axis=0).max())
        partial, truth, frame = whole[:2048][seen[0, :2048]], whole[2048:], principal_frame(whole[seen[0]])
        try:
            clouds = {"partial": partial, "completed": np.vstack([partial, complete(partial, model).added])}
        except ElasticMVSError:
            clouds, refused = {"partial": partial, "completed": partial}, refused + 1
        if library:
            found = library.look_up(partial)
            clouds |= {
                "looked up": found,
                "looked up and joined": np.vstack(
                    [partial, found[missing_of(frame.enter(found), frame.enter(partial))]]
                ),
            }
        rows.append({name: chamfer_distance(cloud, truth) for name, cloud in clouds.items()})
    names = [FAMILIES[(TEST_SEED + index) % len(FAMILIES)].__name__ for index in range(shapes)]
    for family in (*dict.fromkeys(names), "all"):
        own = [row for row, name in zip(rows, names, strict=True) if family in (name, "all")]
        print(family, json.dumps({name: round(float(np.mean([row[name] for row in own])), 4) for name in rows[0]}))
    print(f"{refused} of {shapes} were refused")


def one_side(weights: Path = BUNDLED, objects: int = 8) -> None:
    """Photograph unseen objects from one side, reconstruct and complete them, and print F before and after."""
    for seed in range(TEST_SEED, TEST_SEED + objects):
        with tempfile.TemporaryDirectory() as folder:
            print(
                FAMILIES[seed % len(FAMILIES)].__name__, json.dumps(complete_from_one_side(Path(folder), seed, weights))
            )
