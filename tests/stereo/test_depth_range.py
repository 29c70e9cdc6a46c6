"""Scenes that reach beyond their depth range. The ball's front is 2.5 away, and the wall about 3.8."""

import json

import numpy as np
import pytest
from captures import shots, write_colmap
from helpers import PIXEL, cameras, columns, command, read_cloud

from elasticmvs import reconstruct
from elasticmvs.synthetic.scenes import write_cam_file


def share_on_ball(run):
    return np.mean(np.abs(np.linalg.norm(columns(read_cloud(run)), axis=1) - 0.5) < 2 * PIXEL)


@pytest.mark.parametrize("depth", [1.9, 5.5], ids=["only before", "only behind"])
def test_a_range_from_sparse_points_grows(finished, tmp_path, depth):
    scene = write_colmap(tmp_path / "scene", shots())
    places = np.random.default_rng(0).uniform(-0.3, 0.3, (100, 2))
    lines = [f"{k + 1} {x} {depth - 3} {z} 0 0 0 0.5 1 0 2 0 3 0 4 0 5 0\n" for k, (x, z) in enumerate(places)]
    (scene / "sparse/0/points3D.txt").write_text("".join(lines))
    summary = reconstruct(scene, tmp_path / "run")
    assert summary.points > 0.95 * len(read_cloud(finished)) and not summary.notes
    assert share_on_ball(tmp_path / "run") == pytest.approx(share_on_ball(finished), rel=0.1)


@pytest.mark.parametrize("stated", [(1.5, 3.2), (3.75, 6.0)])
def test_a_stated_range_stays_and_the_summary_says_what_it_cuts_off(scene, tmp_path, stated, capsys):
    for index, camera in enumerate(cameras()):
        write_cam_file(scene / f"cams/{index:08d}_cam.txt", camera, stated)
    for words in (["reconstruct", scene, "--out"], ["reconstruct", scene, "--out"], ["fuse"]):
        assert command(*words, tmp_path / "run") == 0
        assert "depth range cuts off" in capsys.readouterr().out
    assert "depth range cuts off" in (tmp_path / "run/report.html").read_text()
    assert json.loads((tmp_path / "run/views.json").read_text())[0]["depth_range"] == list(stated)


def test_a_range_that_holds_the_scene_gets_no_note(finished):
    assert json.loads((finished / "run.json").read_text())["notes"] == []
