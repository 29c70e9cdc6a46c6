"""`fuse` on depth maps that another method wrote."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from captures import assert_good, shots, shots_of, write_colmap, write_colmap_map
from helpers import ball_before_wall, cameras, columns, command, read_cloud

from elasticmvs import ElasticMVSError, fuse_depth_maps
from elasticmvs.synthetic.scenes import write_cam_file


def write_pfms(folder, maps):
    folder.mkdir()
    for index, values in enumerate(maps):
        cv2.imwrite(str(folder / f"{index:08d}.pfm"), values.astype(np.float32))


def test_mvsnet_maps_with_confidence(scene, rendered, tmp_path):
    on_ball = [depth < 3.2 for depth in rendered[1]]
    write_pfms(scene / "depth_est", rendered[1])
    write_pfms(scene / "confidence", [np.where(ball, 0.01, 0.9) for ball in on_ball])
    assert command("fuse", scene, "--out", tmp_path / "run") == 0
    assert_good(tmp_path / "run")
    cloud, wall = read_cloud(tmp_path / "run"), ball_before_wall().things[0][0]
    assert np.linalg.norm(columns(cloud), axis=1).min() > 0.55
    assert np.median((columns(cloud, ("nx", "ny", "nz")) * wall.normals(columns(cloud) - [0, 0.1, 0])).sum(1)) > 0.999
    assert command("fuse", tmp_path / "run", "--fusion.min_views", 4) == 0


def test_cameras_written_for_smaller_maps(scene, tmp_path):
    halved = [camera.resized(80, 60) for camera in cameras()]
    write_pfms(tmp_path / "maps", [shot.depth for shot in shots_of(halved)])
    for index, camera in enumerate(halved):
        write_cam_file(scene / f"cams/{index:08d}_cam.txt", camera, (1.5, 6.0))
    fuse_depth_maps(scene, tmp_path / "run", depth=tmp_path / "maps")
    assert_good(tmp_path / "run", least=3000)


def test_colmap_workspace_with_holes(tmp_path):
    write_colmap(tmp_path, [replace(shot, name=f"in/{shot.name}") for shot in shots()])
    for shot in shots():
        depth = shot.depth.copy()
        depth[:9], depth[-9:] = -1, np.nan
        write_colmap_map(tmp_path / f"stereo/depth_maps/in/{shot.name}.geometric.bin", depth)
    fuse_depth_maps(tmp_path, tmp_path / "run")
    assert_good(tmp_path / "run")


def test_maps_of_another_shape(scene, rendered, tmp_path):
    write_pfms(scene / "depth_est", [depth[:100] for depth in rendered[1]])
    with pytest.raises(ElasticMVSError, match=r"00000000\.pfm: is 161x100, which is not the shape"):
        fuse_depth_maps(scene, tmp_path / "run")
