import re
import subprocess
import sys

import cv2
import pytest
import yaml
from helpers import command, read_cloud

from elasticmvs.cli.main import main
from elasticmvs.native.backend import NoUsableGpu
from elasticmvs.native.cuda import cuda_backend


def stored_options(run):
    return yaml.safe_load((run / "config.yaml").read_text())


def test_command_equals_the_python_call_and_needs_no_optional_library(rendered, finished, tmp_path):
    blocked = "import sys; sys.modules.update(dict.fromkeys(['pycolmap', 'open3d', 'torchvision', 'torch']))"
    program = f"{blocked}; import elasticmvs.__main__"
    words = [sys.executable, "-c", program, "reconstruct", rendered[0], "--out", "run"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (tmp_path / "run/fused.ply").read_bytes() == (finished / "fused.ply").read_bytes()
    assert f"{len(read_cloud(finished)):,} points from 5 views" in done.stdout
    assert re.search(r"Running on the [CG]PU.*Depth maps: 100%, 0:00:00 left", done.stderr, re.DOTALL)


def test_command_line_overrides_the_file_which_overrides_the_preset(rendered, tmp_path):
    config = tmp_path / "mine.yaml"
    config.write_text("preset: fast\nparts: off\nseed: 3\nmax_size: 100\nstereo: {sources: 3, noise: 5e-1}\n")
    words = ["--stereo.sources", 2, "--config", config, "--seed", 4]
    assert command("reconstruct", rendered[0], "--out", tmp_path / "a", *words) == 0
    stored = stored_options(tmp_path / "a")
    assert (stored["preset"], stored["parts"], stored["seed"], stored["max_size"]) == ("fast", "off", 4, 100)
    assert (stored["stereo"]["sources"], stored["stereo"]["noise"], stored["stereo"]["passes"]) == (2, 0.5, 1)

    assert command("reconstruct", rendered[0], "--out", tmp_path / "b", "--config", tmp_path / "a/config.yaml") == 0
    assert (tmp_path / "a/fused.ply").read_bytes() == (tmp_path / "b/fused.ply").read_bytes()


def test_fuse_keeps_the_options_that_it_is_not_given(run):
    whole = len(read_cloud(run))
    assert command("fuse", run, "--fusion.min_views", 5) == 0
    assert command("fuse", run, "--fusion.crop", "[-9, -9, 0, 9, 9, 9]") == 0
    fusion = stored_options(run)["fusion"]
    assert (fusion["min_views"], fusion["crop"]) == (5, [-9, -9, 0, 9, 9, 9])
    assert 0 < len(read_cloud(run)) < 0.45 * whole


def cut_short(path, suffix):
    encoded = cv2.imencode(suffix, cv2.imread(str(path)))[1].tobytes()
    path.write_bytes(encoded[: len(encoded) // 2])


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("images/00000001.png", lambda path: path.write_text("no photo"), "not a readable image"),
        ("images/00000001.png", lambda path: path.write_text(""), "not a readable image"),
        ("images/00000001.png", lambda path: cut_short(path, ".jpg"), "not a readable image"),
        ("images/00000001.png", lambda path: cut_short(path, ".png"), "not a readable image"),
        ("cams/00000003_cam.txt", lambda path: path.write_bytes(b"\xff\xfe\x00"), "not UTF-8"),
        ("pair.txt", lambda path: path.write_text("9\n"), "counts 9 views"),
    ],
)
def test_bad_file_gives_one_line(scene, tmp_path, capfd, name, damage, cause):
    damage(scene / name)
    assert command("reconstruct", scene, "--out", tmp_path / "run") == 1
    _, _, error = capfd.readouterr().err.splitlines()
    assert re.match(f"error: .*{name}: .*{cause}", error)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("reconstruct nowhere --out run", "nowhere: no such folder"),
        ("reconstruct . --out run", "not a scene"),
        ("reconstruct . --out run --preset quick", "preset"),
        ("reconstruct . --out run --max-size 3", "max_size is 3"),
        ("reconstruct . --out run --stereo.spacing 3", "spacing is 3"),
        ("reconstruct . --out run --fusion.min_views 1", "min_views is 1"),
        ("reconstruct . --out run --config gone.yaml", "gone.yaml: No such file"),
        ("reconstruct . --out run --config typo.yaml", "typo.yaml: .*sede"),
        ("reconstruct . --out run --config range.yaml", "range.yaml: .*threads is -1"),
        ("reconstruct .", "out"),
        ("fuse .", "not a finished run"),
    ],
)
def test_bad_arguments(tmp_path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "typo.yaml").write_text("sede: 1")
    (tmp_path / "range.yaml").write_text("threads: -1")
    assert main(words.split()) == 1
    assert re.match(f"error: .*{cause}", capsys.readouterr().err.splitlines()[-1])


def test_cuda_without_a_gpu(rendered, tmp_path, capsys):
    try:
        cuda_backend(1)
    except NoUsableGpu:
        assert command("reconstruct", rendered[0], "--out", tmp_path, "--device", "cuda") == 1
        assert capsys.readouterr().err.startswith("error: no usable GPU: ")
    else:
        pytest.skip("there is a GPU")


def test_demo(tmp_path, capsys):
    assert command("demo", "--out", tmp_path) == 0
    f, precision = re.search(r"F-score ([\d.]+).*precision ([\d.]+)", capsys.readouterr().out).groups()
    assert float(f) > 72 and float(precision) > 80
    assert cv2.imread(str(tmp_path / "demo.png")).std() > 30


def test_demo_leaves_a_real_run_alone(run, capsys):
    assert command("demo", "--out", run) == 1
    assert "not the demo's" in capsys.readouterr().err


def test_help_opens_with_examples(capsys):
    with pytest.raises(SystemExit):
        command("reconstruct", "--help")
    text = capsys.readouterr().out
    assert text.index("reconstruct photos --out run") < text.index("--max-size") < 800 < text.index("--stereo.noise")
