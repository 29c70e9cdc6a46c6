from types import SimpleNamespace

import numpy as np
from helpers import cameras

from elasticmvs.export.visibility import tracks_of
from elasticmvs.synthetic.render import look_at


def maps_of(views):
    """Each sees a surface at depth 3."""
    stored = [SimpleNamespace(camera=camera) for camera in views]
    return SimpleNamespace(views=stored, depth=lambda index: np.full((120, 161), 3, np.float32))


def test_culling_loses_no_sighting():
    views = [look_at((x, -3, 0), (x, 0, 0), 180, 161, 120) for x in range(-4, 5)]
    points = np.random.default_rng(0).uniform([-7, -0.06, -2], [7, 0.06, 2], (20_001, 3))
    tracks = tracks_of(points, maps_of(views), 0.01, 9)
    for index, camera in enumerate(views):
        expected = camera.sees(points) & (np.abs(points[:, 1]) < 0.01 * (3 + points[:, 1]))
        np.testing.assert_array_equal((tracks == index).sum(1), expected)


def test_short_tracks_are_fair_to_the_last_view():
    points = np.random.default_rng(0).uniform([-1, 0, -0.5], [1, 0, 0.5], (5000, 3))
    tracks = tracks_of(points, maps_of(cameras(1) * 20), 0.01, 4)
    np.testing.assert_allclose(np.bincount(tracks.ravel()), 5000 * 4 / 20, rtol=0.1)
