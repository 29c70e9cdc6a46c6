"""Facets: their parts against exact answers, and whole runs on rooms and on what must stay empty."""

import cv2
import numpy as np
import pytest
from helpers import PATTERN, PIXEL, cameras, columns, distance_to, edit_photos, read_cloud, read_pfm
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from elasticmvs import Options, StereoOptions, reconstruct
from elasticmvs.native.structs import Grid
from elasticmvs.stereo.facets.axes import main_axes
from elasticmvs.stereo.facets.choice import judge_shading
from elasticmvs.stereo.facets.fit import Evidence
from elasticmvs.stereo.facets.members import DEEP, Members
from elasticmvs.stereo.facets.outline import find_facets
from elasticmvs.stereo.facets.planes import large_planes
from elasticmvs.stereo.facets.sight import Sight
from elasticmvs.stereo.facets.surfels import Surfels
from elasticmvs.stereo.facets.witness import look_up
from elasticmvs.synthetic.materials import Material
from elasticmvs.synthetic.render import World
from elasticmvs.synthetic.scenes import write_scene
from elasticmvs.synthetic.shapes import Box, Cylinder

seeds = st.integers(0, 2**32 - 1)
PAINT = Material((0.5, 0.5, 0.5))
WOOD = Material((0.1, 0.2, 0.45), 0.6, PATTERN.grain)
FLOOR = Box((0, -1.5, -0.8), (9, 2, 0.001)), WOOD
SMUDGE = Box((-0.4, 0.498, 0.2), (0.4, 0.001, 0.4)), Material(PAINT.colour, 0.06, 3 * PIXEL)


def wood_is_another_part(photo):
    return np.eye(8, dtype=np.float32)[(photo[..., 2].astype(int) - photo[..., 0] > 20).astype(int)], 1


def all_one_part(photo):
    return np.eye(8, dtype=np.float32)[np.zeros(photo.shape[:2], int)], 1


def write_noisy(folder, world):
    random, views = np.random.default_rng(0), cameras(5, 322, 240)
    truth = write_scene(folder, world, views)
    edit_photos(folder, lambda photo: (photo + random.normal(0, 1.5, (240, 322, 1))).round().astype(np.uint8))
    return views[0].unproject(views[0].pixel_grid(), truth[0])


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    """A softly lit wall that runs out of the photos on three sides, with one faintly mottled patch."""
    things = [(Box((0, 0.5, 0), (9, 0.001, 9)), PAINT), SMUDGE, FLOOR]
    folder, world = tmp_path_factory.mktemp("room"), World(things, lamp=(1.5, -2, 1.5))
    return folder, world, write_noisy(folder, world)


def test_a_wall_is_filled_beyond_its_matches(room, backend, tmp_path, monkeypatch):
    monkeypatch.setattr("elasticmvs.run.job.choose_backend", lambda *_: backend)
    folder, world, seen = room
    wall, found = seen[20:150, 30:290].reshape(-1, 3), []
    for passes in (0, 2):
        reconstruct(folder, tmp_path, Options(stereo=StereoOptions(facet_passes=passes)), embed=wood_is_another_part)
        points = columns(read_cloud(tmp_path))
        found.append(np.mean(cKDTree(points).query(wall, distance_upper_bound=1)[0] < 1.5 * PIXEL))
    assert found[0] < 0.6 and found[1] > 0.9
    assert np.mean(distance_to(world, points) < 1.5 * PIXEL) > 0.97


def test_a_mask_stays_empty(room, tmp_path):
    (tmp_path / "masks").mkdir()
    for name in ("images", "cams"):
        (tmp_path / name).symlink_to(room[0] / name)
    mask = np.full((240, 322), 255, np.uint8)
    mask[40:100, 200:260] = 0
    cv2.imwrite(str(tmp_path / "masks/00000000.png"), mask)
    reconstruct(tmp_path, tmp_path / "run", embed=wood_is_another_part)
    confidence = read_pfm(tmp_path / "run/confidence/00000000.pfm")
    assert not confidence[mask == 0].any() and np.median(confidence[10:35, 200:260]) > 0.3


def test_a_backdrop_is_not_filled_though_the_network_joins_it_to_a_wall(tmp_path):
    things = [(Box((-1, 0.5, 0), (1, 0.001, 0.8)), PAINT), SMUDGE, FLOOR]
    world = World(things, lamp=(1.5, -2, 1.5), backdrop=(0.2,) * 3)
    write_noisy(tmp_path, world)
    reconstruct(tmp_path, tmp_path / "run", embed=all_one_part)
    x, _, z = columns(read_cloud(tmp_path / "run")).T
    assert np.count_nonzero((x < -0.9) & (z > -0.5)) > 5000  # the wall beside its patch
    assert np.count_nonzero((x > 0.3) & (z > -0.5)) < 100


def test_a_plain_column_is_not_flattened(tmp_path):
    back = Box((0, 0.9, 0), (9, 0.001, 9)), WOOD
    world = World([(Cylinder((0, 0.2, 0), (0.6, 0.6, 9)), PAINT), back, FLOOR], lamp=(1.5, -2, 1.5))
    write_noisy(tmp_path, world)
    wrong = []
    for passes in (0, 2):
        options = Options(stereo=StereoOptions(facet_passes=passes))
        reconstruct(tmp_path, tmp_path / "run", options, embed=wood_is_another_part)
        wrong.append(np.mean(distance_to(world, columns(read_cloud(tmp_path / "run"))) > 3 * PIXEL))
    assert wrong[1] < wrong[0] + 0.005


@pytest.mark.parametrize("edge_in", ["parts", "colours"])
def test_a_facet_ends_at_an_edge(edge_in):
    images = {"parts": np.full((40, 60, 8), 128, np.uint8), "colours": np.full((40, 60, 4), 128, np.uint8)}
    assert (find_facets(**images) == 1).all()
    images[edge_in][:, 25:, 0] = 200
    labels = find_facets(**images)
    assert (labels[:, :21] == 1).all() and (labels[:, 29:] == 2).all()


@given(arrays(np.int32, (3, 4), elements=st.integers(0, 3)))
def test_members_are_a_facets_points_and_those_beside_it(blocks):
    labels = blocks.repeat(5, 0).repeat(3, 1)
    members = Members.of(labels)
    for label in range(1, labels.max() + 1):
        inside = (labels == label).astype(np.uint8)
        around = cv2.dilate(inside, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
        own = members.only(members.labels == label)
        assert set(own.places[own.insets > 0]) == set(np.flatnonzero(inside))
        assert set(own.places[own.insets == 0]) == set(np.flatnonzero(around - inside))
        assert cv2.erode(inside, np.ones((3, 3))).ravel()[own.places[own.deep]].all()


@given(seeds)
def test_a_plane_is_found_behind_what_stands_before_its_rim(seed):
    random = np.random.default_rng(seed)
    plane, rays = np.r_[random.uniform(-60, 60, 2), 200], np.c_[random.uniform(-0.5, 0.5, (256, 2)), np.ones(256)]
    insets = random.choice([0, 1, DEEP], 256)
    w = (
        rays @ plane
        + random.normal(0, 0.3, 256)
        + (insets < DEEP) * (random.random(256) < 0.4) * random.uniform(9, 90, 256)
    )
    evidence = Evidence(rays[None].astype(np.float32), w[None].astype(np.float32), insets[None])
    for found in (evidence.free_planes(random), evidence.planes_facing(plane[None] / np.linalg.norm(plane))):
        assert np.abs(rays @ (found[0, 0] - plane)).max() < 0.4


@given(seeds, st.sampled_from([0.01, 1, 1000]))
def test_a_floor_and_a_wall_give_all_three_axes(seed, unit):
    random = np.random.default_rng(seed)
    turn, points = Rotation.random(random_state=random).as_matrix(), random.uniform(0, 3, (1500, 3))
    normals = random.normal(size=(1500, 3))
    for axis, rows in ((2, np.s_[:700]), (0, np.s_[700:1100])):
        points[rows, axis], normals[rows] = 0, np.eye(3)[axis] + 0.05 * normals[rows]
    points = (points + random.normal(0, 0.005, points.shape) + 2) @ turn.T * unit
    normals = normals @ turn.T / np.linalg.norm(normals, axis=1, keepdims=True)
    axes = main_axes(large_planes(Surfels(points, normals, np.full(1500, 0.015 * unit), np.ones(1500))))
    assert (np.abs(axes @ turn).max(0) > np.cos(np.radians(0.5))).all()


@pytest.mark.parametrize(("mismatch", "is_surface"), [(0.5, True), (4.2, False)], ids=["wall", "drifting clouds"])
def test_a_bright_facet_must_fit_its_plane_and_not_only_fit_infinity_worse(mismatch, is_surface):
    greys = np.linspace(196, 204, 64)[None]
    assert judge_shading(greys, *np.array([[mismatch], [4.0], [7.6]]))[0] == [is_surface]


def test_no_surfels_give_no_axes():
    assert main_axes(large_planes(Surfels(*np.zeros((2, 0, 3)), *np.zeros((2, 0))))).shape == (0, 3)


@given(st.floats(-0.02, 0.02))
def test_a_sources_surface_is_measured_in_the_references_inverse_depth(nearer):
    """The source's nodes hold the wall y = 0, which lies at depth 3 in the reference."""
    reference, source = cameras(2)
    a, b, c = np.linalg.solve(source.intrinsics.T, source.cam_from_world[:3, 1]) / 3
    y, x = np.mgrid[: source.height : 4, : source.width : 4]
    nodes = np.dstack([a * x + b * y + c, a + 0 * x, b + 0 * x, 0 * x]).astype(np.float32)
    sight = Sight(reference.link_to(source), Grid(np.zeros((source.height, source.width)), 1), Grid(nodes, 4))
    found = look_up(sight, np.float32([[50, 30, 1], [101, 77, 1], [-90, 0, 1]]), np.full(3, 1 / 3 - nearer))
    assert found.inside.tolist() == [True, True, False]
    np.testing.assert_allclose(found.nearer[:2], nearer, rtol=0.1, atol=1e-5)
