"""The large planes around a view, and which facets join them."""

from pathlib import Path

import numpy as np
import pytest
from helpers import cameras
from hypothesis import given
from hypothesis import strategies as st

from elasticmvs import StereoOptions
from elasticmvs.native.backend import cpu_backend
from elasticmvs.native.structs import Grid, fill_nodes, photometric_words
from elasticmvs.run.graph import Stage
from elasticmvs.run.inputs import Inputs
from elasticmvs.run.scheduler import Scheduler
from elasticmvs.run.stereo_stages import StereoStages
from elasticmvs.run.store import MemoryStore
from elasticmvs.scene.view import View
from elasticmvs.stereo.facets.axes import main_axes
from elasticmvs.stereo.facets.choice import Choice
from elasticmvs.stereo.facets.join import join
from elasticmvs.stereo.facets.members import Members
from elasticmvs.stereo.facets.planes import large_planes
from elasticmvs.stereo.facets.surfels import Surfels
from elasticmvs.stereo.facets.survey import Survey
from elasticmvs.stereo.schedule import Pass
from elasticmvs.stereo.selection import WIDER_CIRCLE

CELL_ANGLE = 0.004
CELL = 2 * CELL_ANGLE  # at the wall z = 2


def wall_surfels(random, noise, bulge=0.0):
    """`noise` is in cells."""
    x, y = random.uniform(-1, 1, (2, 3000))
    points = np.c_[x, y, 2 + bulge * (x**2 + y**2) + random.normal(0, noise * CELL, 3000)]
    normals = np.c_[2 * bulge * x, 2 * bulge * y, -np.ones(3000)]
    return Surfels(points, normals / np.linalg.norm(normals, axis=1)[:, None], np.full(3000, CELL), np.ones(3000))


def joined(surfels, plane, scatter):
    """The choice for one facet whose depths lie on the plane, but which did not prove flat."""
    members = Members.of(np.ones((12, 12), np.int32))
    rays = np.c_[np.mgrid[-0.1:0.1:12j, -0.1:0.1:12j].reshape(2, -1).T, np.ones(144)]
    survey = Survey(members, None, None, rays, rays @ plane, None, None, np.ones(144), None)
    yes, no, large = np.array([True]), np.array([False]), large_planes(surfels)
    choice = Choice(np.array([plane]), yes, no, no, np.eye(3)[None], np.zeros(1))
    return join(choice, survey, large, main_axes(large), scatter, CELL_ANGLE)


@given(st.integers(0, 2**32 - 1), st.floats(0.05, 1.5))
def test_a_planes_thickness_follows_the_noise(seed, noise):
    large = large_planes(wall_surfels(np.random.default_rng(seed), noise))
    assert 0.4 * noise < large.thickness[0] < noise and large.shares[0] > 0.6 > 0.05 > large.shares[1:].sum()
    assert abs(large.normals[0, 2]) > 0.9999 and abs(large.centres[0, 2] - 2) < 0.2 * noise * CELL


@pytest.mark.parametrize(("noise", "joins"), [(0.1, False), (1.2, True)], ids=["exact depths", "coarse depths"])
def test_a_panel_joins_its_wall_only_where_the_depths_cannot_part_them(noise, joins):
    panel = 2 - 1.5 * CELL
    choice = joined(wall_surfels(np.random.default_rng(0), noise), [0, 0, 1 / panel], scatter=noise)
    assert 1 / choice.planes[0, 2] == pytest.approx(2 if joins else panel, abs=0.2 * CELL)
    assert choice.flat[0] == joins == (choice.sheen[0] > 0)


def test_a_facet_does_not_join_a_plane_that_it_crosses():
    assert not joined(wall_surfels(np.random.default_rng(0), 1.5), [0.085, 0, 0.5], scatter=3).flat[0]


def test_a_slice_of_a_dome_is_no_plane():
    surfels = wall_surfels(np.random.default_rng(0), 0.2, bulge=0.06)
    large = large_planes(surfels)
    on_slice = large.normals[0] / (large.normals[0] @ large.centres[0])
    assert joined(surfels, on_slice, scatter=2).flat[0] and not joined(surfels, on_slice, scatter=0.2).flat[0]


def test_surfels_are_matches_in_the_other_cameras_frame():
    """The source's nodes hold the wall y = 0, which lies at depth 3 in the reference. Their upper half is filled."""
    reference, source = cameras(2)
    a, b, c = np.linalg.solve(source.intrinsics.T, source.cam_from_world[:3, 1]) / 3
    y, x = np.mgrid[: source.height : 4, : source.width : 4]
    nodes = np.dstack([a * x + b * y + c, a + 0 * x, b + 0 * x, 0 * x]).astype(np.float32)
    photometric_words(nodes)[:] = 60000
    fill_nodes(nodes, np.nonzero(y < 60), [1, 0, 0])
    surfels = Surfels.seen_from(reference, [Surfels.of(Grid(nodes, 4), source, 2)])
    assert len(surfels.points) > 100
    np.testing.assert_allclose(surfels.points[:, 2], 3, rtol=1e-5)
    np.testing.assert_allclose(np.abs(surfels.normals[:, 2]), 1, rtol=1e-5)


def test_a_facet_pass_is_redone_for_each_view_that_it_reads_and_no_other():
    """Each view of a long row has the next as its source."""

    def digests(changed):
        views = [
            View(str(k), Path(), Path(), cameras(1)[0], (1, 2 + (k == changed)), ((k + 1) % 50,)) for k in range(50)
        ]
        inputs = Inputs(views, Scheduler(MemoryStore(), cpu_backend(1)))
        stereo = StereoStages(views, inputs, None, StereoOptions().filled_from("default"), 0)
        stereo.schedule = [stereo.schedule[0], Pass(2, 4, 0, 0, fills_facets=True)]
        stereo.vignetting = 0, 0
        stereo.planes.append(Stage("first", 50, stereo.next_pass()))
        return np.array(stereo.depth_maps().digests)

    assert np.flatnonzero(digests(None) != digests(40)).tolist() == list(range(41 - WIDER_CIRCLE, 41))
