"""The metrics, against hand-computed and brute-force answers."""

import itertools
import json

import cv2
import numpy as np
import pytest
from helpers import command, read_pfm
from hypothesis import given
from hypothesis import strategies as st
from plyfile import PlyData, PlyElement
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from elasticmvs import ElasticMVSError, metrics

SEEDS = st.integers(0, 10**6)
LINE = np.array([[0, 0, 0], [1, 0, 0], [2, 0, 0], [3, 0, 0.0]])


def save(path, points, kind="f4", **how):
    vertices = np.zeros(len(points), [("quality", "i2"), *((axis, kind) for axis in "zxy"), ("red", "u1")])
    vertices["x"], vertices["y"], vertices["z"] = np.reshape(points, (-1, 3)).T
    faces = np.array([([0, 0, 0],)], [("vertex_indices", "i4", (3,))])
    elements = [PlyElement.describe(np.ones(2, [("focal", "f4")]), "camera"), PlyElement.describe(vertices, "vertex")]
    PlyData([*elements, PlyElement.describe(faces, "face")], comments=["by another tool"], **how).write(str(path))
    return path


def printed(capsys, *words):
    assert command("evaluate", *words, "--json") == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("how", [{"text": True}, {"byte_order": "<"}, {"byte_order": ">"}], ids=str)
@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_cloud_by_hand(tmp_path, capsys, how, kind):
    cloud, truth = save(tmp_path / "a.ply", [[0, 0, 0], [7, 0, 0]], kind, **how), save(tmp_path / "b.ply", LINE)
    expected = {"precision": 50, "recall": 25, "f": 100 / 3, "accuracy": 2, "completeness": 1.5, "chamfer": 1.75}
    assert printed(capsys, "cloud", cloud, truth, "--threshold", 1) == pytest.approx(expected)


def test_thinning_capping_and_pictures(tmp_path, capsys):
    cloud, truth = save(tmp_path / "a.ply", [[0, 0, 0]] * 9 + [[70, 0, 0]]), save(tmp_path / "b.ply", LINE)
    words = "--threshold", 1, "--thin", 0.1, "--cap", 2, "--errors", tmp_path / "errors", "--plot", tmp_path / "f.png"
    score = printed(capsys, "cloud", cloud, truth, *words)
    assert (score["precision"], score["accuracy"], score["completeness"]) == (50, 1, 1.25)
    errors = PlyData.read(str(tmp_path / "errors/completeness.ply"))["vertex"]
    assert list(errors["distance"]) == [0, 1, 2, 3] and errors["red"][3] > errors["red"][0]
    assert cv2.imread(str(tmp_path / "f.png")).std() > 10


@pytest.mark.parametrize(("points", "cause"), [([], "the cloud is empty"), ([[0, np.nan, 0]], "NaN")])
def test_no_plausible_number_for_a_bad_cloud(tmp_path, capsys, points, cause):
    assert (
        command("evaluate", "cloud", save(tmp_path / "a.ply", points), save(tmp_path / "b.ply", LINE), "--threshold", 1)
        == 1
    )
    assert cause in capsys.readouterr().err
    with pytest.raises(ElasticMVSError, match=cause):
        metrics.chamfer_distance(np.reshape(points, (-1, 3)), LINE)


@given(SEEDS)
def test_shape_against_brute_force(seed):
    cloud = (truth := np.random.default_rng(seed).normal(size=(6, 3)))[::-1] + np.random.default_rng(seed + 1).normal(
        0, 0.03, (6, 3)
    ) * [[1], [1], [1], [1], [30], [60]]
    table, score = cdist(cloud, truth), metrics.score_shape(cloud, truth)
    assert score.cd == pytest.approx((table.min(0).mean() + table.min(1).mean()) / 2)
    assert score.emd == pytest.approx(min(table[range(6), order].mean() for order in itertools.permutations(range(6))))
    for percent, f in enumerate((score.f1, score.f2, score.f3), 1):
        precision, recall = (np.mean(table.min(axis) < percent / 100 * np.ptp(truth, axis=0).mean()) for axis in (1, 0))
        assert f == pytest.approx(2 * precision * recall / (precision + recall + 1e-12))


@given(SEEDS)
def test_order_and_rigid_motion_change_nothing(seed):
    random = np.random.default_rng(seed)
    clouds, turn, shift = (
        random.normal(size=(6, 20, 3)),
        Rotation.from_quat(random.normal(size=4)),
        random.normal(0, 9, 3),
    )

    def scores(sets):
        across = metrics.score_sets(sets[:3], sets[3:], "emd" if seed % 2 else "cd")
        pair = metrics.score_cloud(sets[0], sets[1], 0.5)
        return *vars(pair).values(), metrics.earth_movers_distance(*sets[:2]).value, across.cov, across.mmd, across.nna

    shuffled = [random.permutation(cloud) for cloud in clouds]
    assert scores([turn.apply(cloud) + shift for cloud in shuffled]) == pytest.approx(scores(list(clouds)))
    assert metrics.jensen_shannon_divergence(shuffled[:3], shuffled[3:]) == metrics.jensen_shannon_divergence(
        clouds[:3], clouds[3:]
    )


@pytest.mark.parametrize("shift", [0, 0.3])
def test_the_error_of_a_large_emd_holds(shift):
    first, second = np.random.default_rng(0).random((2, 1500, 3))
    exact, near = (metrics.earth_movers_distance(first, second + shift, limit) for limit in (1500, 0))
    assert near.value - near.error <= exact.value <= near.value < 1.05 * exact.value
    assert exact.error == 0 and near.error < 0.5 * near.value


def test_sets_by_hand(tmp_path, capsys):
    """Shapes of one point, on a line: the generated ones at 0, 0.1 and 0.41, and the true ones at 0, 0.3 and 0.45."""
    for name, places in (("a", [0.001, 0.1, 0.41]), ("b", [0, 0.3, 0.45])):
        np.save(tmp_path / name, np.outer(places, [1, 0, 0])[:, None] + 0.01)
    score = printed(capsys, "sets", tmp_path / "a.npy", tmp_path / "b.npy")
    assert score == pytest.approx({"jsd": 2 / 3, "cov": 2 / 3, "mmd": (0.001 + 0.11 + 0.04) / 3, "nna": 1 / 6})


def test_depth_by_hand(finished, tmp_path, capsys):
    depth = read_pfm(finished / "depth/00000001.pfm")
    true = np.where(depth > 0, depth / 1.008, 3)
    true[:10] = 0
    cv2.imwrite(str(tmp_path / "00000001.png"), np.rint(true * 1e4).astype(np.uint16))
    score = printed(capsys, "depth", finished, tmp_path, "--depth-unit", 1e-4, "--errors", tmp_path / "errors")
    coverage = 100 * np.mean(depth[10:] > 0)
    assert (score["coverage"], score["within_1_percent"], score["within_half_percent"]) == pytest.approx(
        (coverage, coverage, 0)
    )
    assert score["relative_error"] == pytest.approx(0.8, abs=1e-3)
    assert not cv2.imread(str(tmp_path / "errors/00000001.png"))[:10].any()
