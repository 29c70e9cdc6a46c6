from dataclasses import replace

import numpy as np
import pytest
from captures import shots, write_colmap
from helpers import ball_before_wall, cameras, columns, distance_to, moved, read_cloud
from hypothesis import given
from hypothesis import strategies as st

from elasticmvs import ElasticMVSError, FusionOptions, Options, fuse, open_run, reconstruct
from elasticmvs.scene.region import within

BALL = -0.55, -0.55, -0.55, 0.55, 0.1, 0.55


def inside(points, box):
    return ((points >= box[:3]) & (points <= box[3:])).all(1)


def test_only_the_region_is_matched_and_it_is_as_complete(rendered, finished, tmp_path):
    reconstruct(rendered[0], tmp_path, Options(region=BALL))
    points, whole = columns(read_cloud(tmp_path)), columns(read_cloud(finished))
    assert inside(points, BALL).all() and len(points) > 0.95 * inside(whole, BALL).sum()
    assert np.median(distance_to(ball_before_wall(), points)) < 0.004
    maps = open_run(tmp_path).maps[0]
    assert not maps.depth[:, :30].any() and maps.image[:, :30].all()
    assert fuse(tmp_path).points == len(points)
    with pytest.raises(ElasticMVSError, match="outside the region"):
        fuse(tmp_path, FusionOptions(crop=(2, 2, 2, 3, 3, 3)))
    assert reconstruct(rendered[0], tmp_path).points == len(whole)


def test_views_that_do_not_see_it_are_skipped(tmp_path):
    turned = replace(shots()[4], name="5.png", camera=moved(shots()[4].camera, (0, 0.7, 0)))
    summary = reconstruct(
        write_colmap(tmp_path, [*shots(), turned]), tmp_path / "run", Options(region=(-0.1, -0.6, -0.1, 0.1, 0, 0.1))
    )
    assert summary.views == 5 and summary.points
    with pytest.raises(ElasticMVSError, match="fewer than two photos show the region"):
        reconstruct(tmp_path, tmp_path / "other", Options(region=(50, 0, 0, 51, 1, 1)))


@given(st.integers(0, 2**32 - 1))
def test_no_pixel_that_shows_the_box_is_masked(seed):
    random, camera = np.random.default_rng(seed), cameras(5, 640, 480)[3]
    low = random.uniform([-1, -4, -1], [1, 1, 1])
    high = low + 10 ** random.uniform(-3, 0.5, 3)
    points = random.uniform(low, high, (500, 3))
    x, y = np.rint(camera.project(points[camera.sees(points)])[0]).astype(int).T
    assert within(np.full((480, 640, 4), 255, np.uint8), camera, (*low, *high))[y, x, 3].all()
