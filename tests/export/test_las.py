import laspy
import numpy as np
import pytest
from helpers import PIXEL, columns, command, read_cloud
from runs import save_cloud


@pytest.mark.parametrize("name", ["a.laz", "a.LAS"])
def test_it_holds_the_cloud(run, name):
    assert command("export", "las", run, "--out", run / name, "--crs", "epsg:25832") == 0
    las, cloud = laspy.read(run / name), read_cloud(run)
    assert las.header.are_points_compressed == (name == "a.laz") and las.header.parse_crs().to_epsg() == 25832
    assert np.abs(las.xyz - columns(cloud)).max() < PIXEL / 40
    assert (las.header.maxs == las.xyz.max(0)).all()
    assert all((las[channel] >> 8 == cloud[channel]).all() for channel in ("red", "green", "blue"))
    assert (las.confidence == cloud["confidence"]).all() and (las.inferred == cloud["inferred"]).all()


def test_an_edited_cloud_that_spans_more_than_its_integers(run):
    save_cloud(run, {"x": np.array([0, 4e7]), "y": np.zeros(2), "z": np.array([-3.0, 5])})
    assert command("export", "las", run) == 0
    las = laspy.read(run / "fused.laz")
    assert las.xyz == pytest.approx(np.array([[0, 0, -3], [4e7, 0, 5]]), abs=0.1) and las.header.parse_crs() is None


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["--crs", "EPSG:4326"], "in degrees"), (["--crs", "x"], "unknown"), (["--out", "a.ply"], ".laz or")],
)
def test_mistakes(run, capsys, words, cause):
    assert command("export", "las", run, *words) == 1
    assert cause in capsys.readouterr().err
