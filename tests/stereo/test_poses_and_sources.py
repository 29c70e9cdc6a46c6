"""What stereo changes of a scene as it was given: wrong poses, and poorly chosen sources."""

import json

import numpy as np
from helpers import PIXEL, ball_before_wall, cameras, columns, distance_to, read_cloud, wall, world_of

from elasticmvs import Options, StereoOptions, reconstruct
from elasticmvs.calibration.poses import corrected
from elasticmvs.synthetic.render import look_at
from elasticmvs.synthetic.scenes import write_cam_file, write_scene


def stored(run, key):
    return [view[key] for view in json.loads((run / "views.json").read_text())]


def test_sound_poses_are_kept_to_the_last_bit(finished):
    assert stored(finished, "cam_from_world") == [camera.cam_from_world.tolist() for camera in cameras()]


def test_wrong_poses_are_corrected(tmp_path):
    true = cameras(5, 322, 240)
    write_scene(tmp_path / "scene", ball_before_wall(), true)
    turns = np.random.default_rng(1).normal(0, 1.2 / true[0].focal, (5, 3))
    for index, turn in enumerate(turns - turns.mean(0)):
        wrong = corrected(true[index], np.r_[turn, 0, 0, 0])
        write_cam_file(tmp_path / f"scene/cams/{index:08d}_cam.txt", wrong, (1.5, 6.0))
    good = {}
    for refine in (False, True):
        reconstruct(tmp_path / "scene", tmp_path / "run", Options(stereo=StereoOptions(refine_poses=refine)))
        good[refine] = np.sum(distance_to(ball_before_wall(), columns(read_cloud(tmp_path / "run"))) < 2 * PIXEL)
    assert good[True] > max(1.3 * good[False], 0.7 * 322 * 240)


def test_sources_are_chosen_to_cover_the_view(tmp_path):
    """pair.txt ranks three views on the right first, and they miss the view's left third."""
    row = [look_at((x, -3, z), (x, 0, z), 180, 161, 120) for x, z in [(0, 0), (0.9, 0), (0.9, 0.1), (1, 0), (-0.9, 0)]]
    write_scene(tmp_path / "scene", world_of(wall()), row)
    lists = [f"{k}\n4 " + " ".join(f"{other} 1" for other in range(5) if other != k) for k in range(5)]
    (tmp_path / "scene/pair.txt").write_text("\n".join(["5", *lists]))
    for choose in (False, True):
        reconstruct(tmp_path / "scene", tmp_path / "run", Options(stereo=StereoOptions(choose_sources=choose)))
        assert (4 in stored(tmp_path / "run", "sources")[0][:2]) == choose
