"""Rounds: their geometry against exact answers, and rendered ones beside flat things of the same outline."""

import cv2
import numpy as np
import pytest
from helpers import columns, read_cloud
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from elasticmvs import Options, StereoOptions, reconstruct
from elasticmvs.geometry.arrays import dot, length, unit_length
from elasticmvs.stereo.rounds.edges import Photos
from elasticmvs.stereo.rounds.fill import find_solid
from elasticmvs.stereo.rounds.regions import outline_of
from elasticmvs.stereo.rounds.solid import Solid
from elasticmvs.synthetic.materials import Material
from elasticmvs.synthetic.render import World, look_at, render
from elasticmvs.synthetic.scenes import write_scene
from elasticmvs.synthetic.shapes import Box, Cylinder, Sphere, rotation

GLAZE = Material((0.5, 0.15, 0.2), gloss=0.4)
WALL = Box((0, 1, 0), (9, 0.001, 9)), Material((0.2, 0.4, 0.5), 0.3, 0.05)
LAMP, RADIUS = (-1, -3, 2), 0.3


def arc(degrees, width):
    """The first camera stands in the middle, 3 from the origin."""
    angles = np.radians(degrees / 2) * np.array([0, 1, -1, 2, -2, 3, -3]) / 3
    eyes = [(3 * np.sin(a), -3 * np.cos(a), 0.01 * degrees * (k % 3 - 0.5)) for k, a in enumerate(angles)]
    return [look_at(eye, (0, 0, 0), 1.2 * width, width, width * 3 // 4) for eye in eyes]


def solid_found(shape, degrees=60, unit=1):
    """From the shape's outline in the first view, and a distance that is a radius too far."""
    views, random = arc(degrees, 160), np.random.default_rng(0)
    photos, depths = zip(*(render(World([(shape, GLAZE), WALL], LAMP), view, random) for view in views), strict=True)
    on_shape = views[0].unproject(views[0].pixel_grid(), depths[0])[..., 1] < 0.9
    outline = unit_length(views[0].own_rays(*outline_of(cv2.erode(on_shape.view(np.uint8), np.ones((3, 3)))).T))
    links = [views[0].link_to(view) * [1, 1, 1, unit] for view in views]
    return find_solid(outline, 3.3 * unit, Photos(views[0], links, photos, 1), 1 / views[0].focal), views[0]


@pytest.mark.parametrize("unit", [0.001, 1, 1000])
def test_a_ball_is_placed_by_its_outline(unit):
    solid, camera = solid_found(Sphere((0.2, 0, 0.1), (RADIUS,) * 3), unit=unit)
    assert solid.is_ball and solid.radius / unit == pytest.approx(RADIUS, abs=0.005)
    np.testing.assert_allclose(solid.centre / unit, (camera.cam_from_world @ [0.2, 0, 0.1, 1])[:3], atol=0.005)


@pytest.mark.parametrize("turn", [rotation((1, 0, 0), 0), rotation((1, 0, 0), 30), rotation((1, 1, 0), -35)])
def test_a_column_is_placed_by_its_outline(turn):
    solid, camera = solid_found(Cylinder((0, 0, 0), (0.2, 0.2, 0.6), turn))
    ends = (np.outer([-0.5, 0.5], turn[:, 2]) - camera.centre) @ camera.cam_from_world[:3, :3].T
    assert solid.radius == pytest.approx(0.2, abs=0.005) and 0.45 < solid.half_length < 0.7
    assert length(solid.across(ends - solid.centre)).max() < 0.01


FLAT = {
    "disc": Cylinder((0, 0, 0), (RADIUS, RADIUS, 0.001), rotation((1, 0, 0), 90)),
    "board": Box((0, 0, 0), (0.2, 0.001, 0.6)),
    "slanted board": Box((0, 0, 0), (0.2, 0.001, 0.6), rotation((0, 0, 1), 25)),
    "post": Box((0, 0, 0), (0.15, 0.15, 0.6)),
    "post on its edge": Box((0, 0, 0), (0.15, 0.15, 0.6), rotation((0, 0, 1), 45)),
}


@pytest.mark.parametrize("degrees", [10, 30, 60])
@pytest.mark.parametrize("name", FLAT)
def test_what_has_a_rounds_outline_in_one_view_is_not_inflated(name, degrees):
    assert solid_found(FLAT[name], degrees)[0] is None


@given(st.integers(0, 2**32 - 1), st.booleans())
def test_rays_enter_the_surface_and_limbs_graze_it(seed, is_ball):
    random = np.random.default_rng(seed)
    centre, axis = np.r_[random.uniform(-1, 1, 2), 5], unit_length(random.normal(size=3) * [1, 1, 0.3]) * (not is_ball)
    solid, eyes = Solid(centre, random.uniform(0.1, 0.5), axis, 0.7 * (not is_ball)), random.uniform(-0.5, 0.5, (3, 3))

    def distance(points):
        return length(points - centre if is_ball else np.cross(points - centre, axis))

    normals = solid.limb_normals(eyes)
    np.testing.assert_allclose(distance(solid.points_at(normals)), solid.radius)
    np.testing.assert_allclose(dot(solid.points_at(normals) - eyes[:, None], normals), 0, atol=1e-9)
    rays = centre + 0.9 * solid.radius * unit_length(random.normal(size=(20, 3)))
    points, normals = solid.hit(rays)
    np.testing.assert_allclose(distance(points), solid.radius)
    assert (dot(normals, rays) < 0).all() and np.allclose(np.cross(points, rays), 0)


@pytest.fixture(scope="module")
def still_life(tmp_path_factory):
    """Its folder, the two shapes, and their points in the first view."""
    shapes = Sphere((-0.5, 0, 0), (RADIUS,) * 3), Cylinder((0.5, 0, 0), (0.22, 0.22, 0.5))
    folder, views = tmp_path_factory.mktemp("still_life"), arc(60, 320)
    depth = write_scene(folder, World([*((shape, GLAZE) for shape in shapes), WALL], LAMP), views)[0]
    points = views[0].unproject(views[0].pixel_grid(), depth).reshape(-1, 3)
    return folder, shapes, points[points[:, 1] < 0.9]


def test_glossy_rounds_come_out_whole(still_life, backend, tmp_path, monkeypatch):
    monkeypatch.setattr("elasticmvs.run.job.choose_backend", lambda *_: backend)
    (folder, shapes, seen), found = still_life, []
    for passes in (0, 1):
        reconstruct(folder, tmp_path, Options(preset="fast", stereo=StereoOptions(facet_passes=passes)))
        points = columns(read_cloud(tmp_path))
        near = cKDTree(points).query(seen, distance_upper_bound=1)[0] < 0.008
        found.append([near[seen[:, 0] < 0].mean(), near[seen[:, 0] > 0].mean()])
    assert max(found[0]) < 0.6 and min(found[1]) > 0.85, found
    assert np.mean(np.abs([shape.distance(points[points[:, 1] < 0.8]) for shape in shapes]).min(0) < 0.008) > 0.85
