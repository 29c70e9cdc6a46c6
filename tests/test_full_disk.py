"""Every writer, under a real limit on the size of files: it fails with the file's name, and leaves nothing behind."""

import errno
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import cameras, command, contents
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from elasticmvs.evaluation.pictures import write_error_cloud, write_plot
from elasticmvs.io.images import write_image
from elasticmvs.io.tensors import write_tensors
from elasticmvs.synthetic.scenes import write_cam_file
from elasticmvs.training.curves import Curves
from elasticmvs.training.labels import LabelledView

resource = pytest.importorskip("resource", reason="this system has no limit on the size of files")

NOISE = np.random.default_rng(0).random((40, 40, 3), np.float32)
PICTURE, DISTANCES = (255 * NOISE).astype(np.uint8), NOISE[..., 0].ravel()
WRITERS = {
    "a.jpg": lambda path: write_image(path, PICTURE),
    "a.npz": LabelledView(PICTURE[None], NOISE, NOISE, NOISE, np.eye(3), np.eye(4)).write,
    "a.safetensors": lambda path: write_tensors(path, {"a": NOISE}, "a-1"),
    "a.ply": lambda path: write_error_cloud(path, NOISE.reshape(-1, 3), DISTANCES, 0.1),
    "a_cam.txt": lambda path: write_cam_file(path, cameras()[1], (1.0, 2.0)),
    **dict.fromkeys(["a.png", "a.pdf"], lambda path: write_plot(path, DISTANCES, DISTANCES, 0.1)),
}


@contextmanager
def files_up_to(size):
    """Python ignores SIGXFSZ, so a longer write fails as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", WRITERS)
def test_writers(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    before, size = contents(tmp_path), path.stat().st_size
    for limit in (size // 2, size - 1):
        with pytest.raises(OSError) as caught, files_up_to(limit):
            WRITERS[name](path)
        assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(path))
        assert contents(tmp_path) == before


@pytest.mark.parametrize("words", [["colmap"], ["las"], ["mesh", "--depth", 5], ["splat", "--points", 2000], ["tnt"]])
def test_exports(run, capsys, words):
    name = "fused.laz" if words == ["las"] else words[0]

    def fails(limit):
        before = contents(run), sorted(run.iterdir())
        with files_up_to(limit):
            status = command("export", *words, run)
        message = capsys.readouterr().err.splitlines()[-1]
        assert status == 1 and message.startswith(f"error: {run / name}") and ".part" not in message
        assert (contents(run), sorted(run.iterdir())) == before

    fails(5000)
    assert command("export", *words, run) == 0
    fails(max(len(content) for path, content in contents(run).items() if str(path).startswith(name)) - 1000)


def test_structure_from_motion_does_not_start_without_room(scene, tmp_path, capsys):
    photos = (scene / "images").rename(tmp_path / "photos")
    with files_up_to(200_000):
        status = command("reconstruct", photos, "--out", tmp_path / "run")
    assert status == 1 and "has no room" in capsys.readouterr().err


def test_curves(tmp_path):
    first = Curves(tmp_path, 1)
    for step in (1, 2, 3):
        first.add_scalar("loss", step, step)
    resumed = Curves(tmp_path, 2)
    resumed.add_scalar("loss", 0.5, 2)
    resumed.add_image("parts", PICTURE, 2)
    events = EventAccumulator(str(tmp_path)).Reload()
    assert [(one.step, one.value) for one in events.Scalars("loss")] == [(1, 1), (2, 0.5)]
    assert events.Images("parts")[0].width == 40
    with pytest.raises(OSError, match="tfevents"), files_up_to(resumed.path.stat().st_size + 10):
        resumed.add_scalar("loss", 0.4, 3)
