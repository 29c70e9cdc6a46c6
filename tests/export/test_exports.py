"""Each export, read by the program that it is meant for."""

import numpy as np
import pycolmap
import pytest
from helpers import PIXEL, ball_before_wall, cameras, columns, command, contents, distance_to, read_cloud
from plyfile import PlyData
from scipy.spatial import KDTree

from elasticmvs.scene.readers.trajectory import read_trajectory


def assert_cameras(model):
    for number, camera in enumerate(cameras()):
        image = model.images[model.reg_image_ids()[number]]
        assert image.name == f"{number:08d}.jpg"
        np.testing.assert_allclose(
            image.project_point([0.1, 0.2, 0.3]) - 0.5, camera.project(np.array([0.1, 0.2, 0.3]))[0]
        )


def test_colmaps_fusion_accepts_the_workspace(run):
    assert command("export", "colmap", run) == 0
    assert_cameras(pycolmap.Reconstruction(run / "colmap/sparse"))
    options = {"min_num_pixels": 3, "num_threads": 1}
    pycolmap.stereo_fusion(run / "theirs.ply", run / "colmap", options=options, output_type="ply")
    theirs = columns(PlyData.read(str(run / "theirs.ply"))["vertex"])
    assert len(theirs) > 5000
    assert np.median(distance_to(ball_before_wall(), theirs)) < 0.3 * PIXEL

    assert (run / "colmap/fused.ply").read_bytes() == (run / "fused.ply").read_bytes()
    words, points, place = np.fromfile(run / "colmap/fused.ply.vis", "<u4"), columns(read_cloud(run)), 2
    assert words[0] == len(points)
    seen, counts = np.array([camera.sees(points) for camera in cameras()]).T, []
    for point in range(len(points)):
        counts.append(int(words[place]))
        assert seen[point, words[place + 1 : place + 1 + counts[-1]]].all()
        place += 1 + counts[-1]
    assert place == len(words) and np.mean(counts) > 3


def test_mesh_lies_on_the_surface_and_nowhere_else(run):
    assert command("export", "mesh", run) == 0
    mesh, cloud = PlyData.read(str(run / "mesh.ply")), read_cloud(run)
    corners = columns(mesh["vertex"])
    assert len(mesh["face"].data) > 3000
    assert np.mean(distance_to(ball_before_wall(), corners) < 2 * PIXEL) > 0.97
    assert np.mean(KDTree(corners).query(columns(cloud))[0] < 4 * PIXEL) > 0.97
    assert mesh["vertex"]["red"].mean() == pytest.approx(cloud["red"].mean(), abs=6)


def test_splat_layout(run):
    assert command("export", "splat", run, "--points", 2000) == 0
    model = pycolmap.Reconstruction(run / "splat/sparse/0")
    assert_cameras(model)
    assert all((run / "splat/images" / image.name).exists() for image in model.images.values())
    points = np.array([point.xyz for point in model.points3D.values()])
    assert 1700 < len(points) <= 2000
    assert KDTree(points).query(columns(read_cloud(run)))[0].max() < 12 * PIXEL
    assert len(PlyData.read(str(run / "splat/sparse/0/points3D.ply"))["vertex"].data) == len(points)


def test_tnt_log_keeps_the_place_of_a_missing_photo(scene, tmp_path):
    (scene / "images/00000002.png").unlink()
    assert command("reconstruct", scene, "--out", tmp_path / "Ball") == 0
    assert command("export", "tnt", tmp_path / "Ball", "--out", tmp_path / "site") == 0
    expected = [np.eye(4) if k == 2 else camera.world_from_cam for k, camera in enumerate(cameras())]
    np.testing.assert_allclose(read_trajectory(tmp_path / "site/Ball.log"), expected, atol=1e-12)
    assert (tmp_path / "site/Ball.ply").read_bytes() == (tmp_path / "Ball/fused.ply").read_bytes()


@pytest.mark.parametrize(
    ("kind", "name"), [("colmap", "colmap/a"), ("mesh", "mesh.ply"), ("splat", "splat/a"), ("tnt", "tnt/run.log")]
)
def test_nothing_is_overwritten(run, kind, name, capsys):
    (run / name).parent.mkdir(exist_ok=True)
    (run / name).write_text("mine")
    before = contents(run)
    assert command("export", kind, run) == 1
    assert "exists" in capsys.readouterr().err and contents(run) == before
