"""The metrics, for use from Python. docs/evaluation.md defines them."""

from elasticmvs.evaluation.cloud import CloudScore, score_cloud
from elasticmvs.evaluation.emd import Emd, earth_movers_distance
from elasticmvs.evaluation.sets import (
    SetScore,
    ShapeScore,
    chamfer_distance,
    jensen_shannon_divergence,
    score_sets,
    score_shape,
)
from elasticmvs.io.ply_reader import read_positions

__all__ = [
    "CloudScore",
    "Emd",
    "SetScore",
    "ShapeScore",
    "chamfer_distance",
    "earth_movers_distance",
    "jensen_shannon_divergence",
    "read_positions",
    "score_cloud",
    "score_sets",
    "score_shape",
]
