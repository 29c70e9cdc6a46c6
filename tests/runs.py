"""Run folders made without stereo, and ways to change them as users do."""

import json

import cv2
import numpy as np
from captures import write_colmap
from plyfile import PlyData, PlyElement

from elasticmvs import fuse_depth_maps


def run_of_exact_maps(folder, taken, depths=None):
    """`folder`/run, from a COLMAP scene in `folder`/scene. `depths` stand in for the shots' own."""
    scene = write_colmap(folder / "scene", taken)
    (scene / "depth_est").mkdir()
    for shot, depth in zip(taken, depths or [shot.depth for shot in taken], strict=True):
        cv2.imwrite(str(scene / "depth_est" / f"{shot.name}.pfm"), depth.astype(np.float32))
    fuse_depth_maps(scene, folder / "run")
    return folder / "run"


def ball_offset(points):
    """How far from the origin the centre of the sphere lies that fits the points on the ball."""
    on_ball = points[np.abs(np.linalg.norm(points, axis=1) - 0.5) < 0.05]
    assert len(on_ball) > 500
    terms = np.column_stack([2 * on_ball, np.ones(len(on_ball))])
    return np.linalg.norm(np.linalg.lstsq(terms, (on_ball**2).sum(1), rcond=None)[0][:3])


def rename_views(run, names):
    views = json.loads((run / "views.json").read_text())
    for view, name in zip(views, names, strict=True):
        for path in list(run.glob(f"*/{view['name']}.*")):
            (path.parent / name).parent.mkdir(exist_ok=True)
            path.rename(path.parent / (name + path.suffix))
        view["name"] = name
    (run / "views.json").write_text(json.dumps(views))


def save_cloud(run, fields, text=False):
    """Saves fused.ply as another program would, from a column per property."""
    vertices = np.rec.fromarrays(list(fields.values()), names=list(fields))
    PlyData([PlyElement.describe(vertices, "vertex")], text).write(str(run / "fused.ply"))
