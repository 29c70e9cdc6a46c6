"""`elasticmvs complete`, with the bundled weights."""

import re

import numpy as np
import pytest
from helpers import columns, command, read_cloud
from plyfile import PlyData
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ablation.one_side import complete_from_one_side
from elasticmvs.completion.files import seen_through
from elasticmvs.completion.model import BUNDLED
from elasticmvs.io.ply import NORMAL, XYZ, vertices_from, write_ply
from elasticmvs.metrics import chamfer_distance
from elasticmvs.synthetic.generate import write_test_scene

RANDOM = np.random.default_rng(0)
DIRECTIONS = RANDOM.normal(size=(6000, 3))
EGG = DIRECTIONS / np.linalg.norm(DIRECTIONS, axis=1, keepdims=True) * [1, 0.8, 0.7]
BOX = DIRECTIONS / np.abs(DIRECTIONS).max(1, keepdims=True) * [1, 0.7, 0.5]


def save(path, points, more=None):
    write_ply(path, [vertices_from({XYZ: points, **(more or {})})])
    return path


@pytest.mark.parametrize("whole", [EGG, BOX], ids=["egg", "box"])
@pytest.mark.parametrize(("scale", "offset"), [(0.01, 0), (700, 5e6)])
def test_half_of_an_object_in_any_pose(tmp_path, whole, scale, offset):
    seen = whole @ [0.5, 0.6, 0.8] > 0
    whole = scale * Rotation.from_rotvec([1, 2, scale]).apply(whole) + offset
    labels = np.arange(seen.sum(), dtype=np.int32)
    assert (
        command("complete", save(tmp_path / "a.ply", whole[seen], {("label",): labels}), "--out", tmp_path / "b.ply")
        == 0
    )
    cloud = PlyData.read(str(tmp_path / "b.ply"))["vertex"].data
    measured, added = cloud[cloud["inferred"] == 0], columns(cloud[cloud["inferred"] == 1])
    np.testing.assert_array_equal(columns(measured), whole[seen])
    np.testing.assert_array_equal(measured["label"], labels)
    assert KDTree(whole[seen]).query(added)[0].min() > 0.08 * scale
    assert chamfer_distance(columns(cloud), whole) < 0.6 * chamfer_distance(whole[seen], whole)


def room():
    furniture = [0.15 * BOX[:700] + [x, y, -0.4] for x, y in ((0.5, 0.3), (-0.4, -0.2), (0, 0.1))]
    return np.vstack([BOX, *furniture])


@pytest.mark.parametrize(
    ("points", "normals", "cause"),
    [
        (np.empty((0, 3)), None, "empty"),
        (EGG[:20], None, "only 20 distinct points"),
        (EGG * [1, 1, 0], None, "is flat"),
        (room(), None, "no shape that the model knows|a whole room"),
        (BOX[BOX[:, 0] > -0.2], -EGG[BOX[:, 0] > -0.2], "from inside, as a room"),
    ],
    ids=["empty", "tiny", "flat", "room", "half a room"],
)
def test_what_cannot_be_completed(tmp_path, capsys, points, normals, cause):
    path = save(tmp_path / "a.ply", points, None if normals is None else {NORMAL: normals})
    assert command("complete", path, "--out", tmp_path / "b.ply") == 1
    assert re.search(rf"a\.ply: .*({cause})", capsys.readouterr().err)
    assert not (tmp_path / "b.ply").exists()


def test_a_reconstructed_corner_of_a_room_is_refused(tmp_path, capsys):
    write_test_scene(tmp_path / "scene", 9108, 320, 5)
    assert command("reconstruct", tmp_path / "scene", "--out", tmp_path / "run") == 0
    assert command("complete", tmp_path / "run", "--out", tmp_path / "b.ply") == 1
    assert "from inside, as a room" in capsys.readouterr().err


def test_a_chair_from_the_front_is_no_room(tmp_path):
    before, after = complete_from_one_side(tmp_path, 2 * 10**7 + 5, BUNDLED)["f3"]
    assert after > before


def test_free_space(finished):
    before, beside, behind, inside = [0, -1.5, 0], [0.9, 0, 0], [0, 0.5, 0], [0, 0, 0]
    assert seen_through(np.array([before, beside, behind, inside]), finished, 0.05).tolist() == [
        True,
        True,
        False,
        False,
    ]


def test_a_run_with_a_crop_box(finished, tmp_path):
    assert command("complete", finished, "--crop", *[-0.6] * 3, *[0.6] * 3, "--out", tmp_path / "fused.ply") == 0
    cloud = read_cloud(tmp_path)
    before, is_added = read_cloud(finished), cloud["confidence"] == 0
    added = columns(cloud[is_added])
    np.testing.assert_array_equal(cloud[~is_added], before[np.abs(columns(before)).max(1) <= 0.6])
    assert cloud["inferred"][is_added].all()
    assert len(added) > 300 and np.median(np.abs(np.linalg.norm(added, axis=1) - 0.5)) < 0.1


def test_from_photos_of_one_side_the_f_score_rises(tmp_path):
    before, after = complete_from_one_side(tmp_path, 2 * 10**7, BUNDLED)["f3"]
    assert after > before + 0.03
