"""A run as the two files that the Tanks and Temples site takes."""

import shutil
from pathlib import Path

import numpy as np

from elasticmvs.errors import ElasticMVSError
from elasticmvs.geometry.arrays import Array
from elasticmvs.io.files import appearing_whole, require_free, stays_inside, write_whole
from elasticmvs.run import folder
from elasticmvs.run.record import read_views
from elasticmvs.scene.readers.trajectory import trajectory_text


def poses_of_run(run: Path) -> Array:
    """(photos, 4, 4) world_from_cam, in the order of their names.

    Poses pair up by their place, so a photo that was left out gets the identity, as in the benchmark's own converter.
    """
    poses = dict.fromkeys(folder.stored_summary(run).left_out, np.eye(4))
    poses |= {view.name: view.camera.world_from_cam for view in read_views(run / folder.VIEWS)}
    return np.array(
        [poses[name] for name in sorted(poses, key=lambda name: (int(name) if name.isdecimal() else -1, name))]
    )


def export_tnt(run: Path, out: Path, name: str) -> Path:
    """`out` may hold other scenes' files."""
    cloud, copy, log = folder.finished_cloud(run), out / f"{name}.ply", out / f"{name}.log"
    if not stays_inside(name):
        raise ElasticMVSError(f"{name!r} is no name for a scene")
    require_free(copy, log)
    text = trajectory_text(list(poses_of_run(run)))
    with appearing_whole(copy) as unfinished:
        shutil.copyfile(cloud, unfinished)
    write_whole(log, text.encode())
    return copy
