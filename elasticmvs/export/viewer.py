"""A run in the browser, through viser. It listens on this machine alone."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from elasticmvs.errors import require_between, require_libraries
from elasticmvs.export.cloud import Cloud, colours_of, confidence_of
from elasticmvs.geometry.arrays import length, unit_length
from elasticmvs.io.ply import columns
from elasticmvs.run import folder
from elasticmvs.run.record import read_views

HOST = "127.0.0.1"
MOST_CAMERAS = 1000


def start_viewer(run: Path, port: int, most_points: int) -> Any:
    """The running server. If the port is taken, it has the next free one."""
    require_between("port", port, 1, 65535)
    require_between("points", most_points, 1, 10**8)
    vertices, views = Cloud(run).sample(most_points), read_views(run / folder.VIEWS)
    require_libraries("the viewer", "view", "viser")
    import viser

    # Browsers draw in float32, so the scene is brought to the origin and to unit size.
    positions, colours, confidence = columns(vertices), colours_of(vertices), confidence_of(vertices)
    middle = np.median(positions, axis=0)
    size = float(np.median(length(positions - middle))) or 1.0
    positions = ((positions - middle) / size).astype(np.float32)

    server = viser.ViserServer(host=HOST, port=port, label="ElasticMVS", verbose=False)
    server.gui.configure_theme(show_share_button=False, show_logo=False, dark_mode=True)
    up = unit_length(-np.sum([view.camera.cam_from_world[1, :3] for view in views], axis=0) + 1e-9)
    server.scene.set_up_direction(tuple(up))
    server.initial_camera.position = tuple(1.3 * (views[len(views) // 2].camera.centre - middle) / size + 0.3 * up)
    server.initial_camera.look_at, server.initial_camera.up = (0, 0, 0), tuple(up)
    cameras = server.scene.add_frame("/cameras", show_axes=False)
    for index in range(0, len(views), len(views) // MOST_CAMERAS + 1):
        camera = views[index].camera
        server.scene.add_camera_frustum(
            f"/cameras/{index}",
            fov=2 * np.arctan(camera.height / 2 / camera.focal),
            aspect=camera.width / camera.height,
            scale=0.06,
            color=(255, 140, 0),
            wxyz=np.roll(Rotation.from_matrix(camera.world_from_cam[:3, :3]).as_quat(), 1),
            position=(camera.centre - middle) / size,
        )

    least = server.gui.add_slider("Least confidence", min=0.0, max=1.0, step=0.01, initial_value=0.0)
    least.visible = confidence is not None
    dot = server.gui.add_slider("Point size", min=0.5, max=8.0, step=0.5, initial_value=2.0)
    shown, status = server.gui.add_checkbox("Cameras", True), server.gui.add_markdown("")

    def draw(_: object = None) -> None:
        kept = np.ones(len(vertices), bool) if confidence is None else ~(confidence < least.value)
        side = 2 * dot.value / np.sqrt(len(vertices))
        server.scene.add_point_cloud("/cloud", positions[kept], colours[kept], point_size=side, precision="float32")
        status.content = f"{kept.sum():,} of {len(kept):,} points, {len(views)} cameras"

    least.on_update(draw)
    dot.on_update(draw)
    shown.on_update(lambda _: setattr(cameras, "visible", shown.value))
    draw()
    return server
