import json
import shlex
import sys

import numpy as np
import pytest

from elasticmvs.evaluation.benchmark import benchmark
from elasticmvs.evaluation.cloud import score_cloud
from elasticmvs.evaluation.sparse_check import compare
from elasticmvs.geometry.thinning import one_per_voxel


def test_score_by_hand():
    truth = np.array([[0, 0, 0], [1, 0, 0], [2, 0, 0], [3, 0, 0.0]])
    score = score_cloud(np.array([[0, 0.05, 0], [9, 0, 0]]), truth, 0.1)
    assert (score.precision, score.recall, score.f) == pytest.approx((50, 25, 100 / 3))


def test_thinning_keeps_one_point_per_voxel():
    assert len(one_per_voxel(np.random.default_rng(0).uniform(0, 2.9, (5000, 3)), 1)) == 27


def test_sparse_check_sees_a_hole_and_a_sheet_in_the_way():
    x, y = np.meshgrid(*[np.linspace(-1, 1, 500)] * 2)
    sheet = np.column_stack([x.ravel(), y.ravel(), np.full(x.size, 10)])
    points = np.array([[-0.5, 0, 10], [0.5, 0, 10], [0.5, 0.5, 10], [0.7, 0, 10]])
    left = sheet[sheet[:, 0] < 0]
    seen = points, np.zeros((4, 3)), np.arange(4)
    assert compare(sheet, *seen) == {"points": 4, "covered": 100, "blocked": 0}
    assert compare(left, *seen) == {"points": 4, "covered": 25, "blocked": 0}
    assert compare(np.vstack([sheet, left / 2]), *seen) == {"points": 4, "covered": 100, "blocked": 25}


def test_benchmark_reports_both_and_can_reuse_the_peer(scene, tmp_path_factory, capsys):
    work = tmp_path_factory.mktemp("benchmark")
    (work / "score.py").write_text(
        "import json, os, sys; print(json.dumps({'f': os.path.getsize(sys.argv[2]), 'precision': 1}))"
    )
    (work / "peer.py").write_text(
        "import os, sys; os.makedirs(sys.argv[2]); open(sys.argv[2] + '/fused.ply', 'w').write('abc')\n"
        "print('noise'); print('{\"wall_s\": 1234}')"
    )
    peer = shlex.join([sys.executable, str(work / "peer.py")])
    for reuse in (False, True):  # the peer fails if it is run twice
        benchmark(scene.parent, work / "score.py", work, peer, reuse)
        results = json.loads((work / "results.json").read_text())
        assert (results["peer"]["scene"]["f"], results["peer"]["scene"]["wall_s"]) == (3, 1234)
        assert results["elasticmvs"][""]["scene"]["f"] == (work / "variant0/scene/fused.ply").stat().st_size
        assert results["elasticmvs"][""]["scene"]["peak_mb"] > 0
        assert ("reused" in capsys.readouterr().out) == reuse
