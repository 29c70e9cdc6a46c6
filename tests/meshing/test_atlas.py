"""Every place on the mesh gets texels of its own, at the resolution that is asked for."""

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from meshes import sheet

from elasticmvs.meshing import atlas
from elasticmvs.meshing.charts import charts_of
from elasticmvs.meshing.mesh import Mesh

RESOLUTION = 100


def assert_texels_lead_back(mesh):
    """The texel under a random place of each face lies at that place in space."""
    charts = charts_of(mesh, np.full(len(mesh.triangles), RESOLUTION))
    layout = atlas.packed(mesh, charts, np.arange(len(mesh.triangles)), 1.0)
    texels, positions = atlas.texels_of(mesh, layout), np.full((layout.height, layout.width, 3), np.inf)
    positions.reshape(-1, 3)[texels.places] = texels.positions
    weights = np.random.default_rng(0).dirichlet([1, 1, 1], (len(mesh.triangles), 8))
    u, v = (weights @ layout.uv[layout.triangles]).T
    found = positions[((1 - v) * layout.height).astype(int), (u * layout.width).astype(int)]
    wanted = (weights @ mesh.positions[mesh.triangles]).transpose(1, 0, 2)
    errors = RESOLUTION * np.linalg.norm(found - wanted, axis=-1)
    # On the steepest faces a texel is 5 long, and the two sides of a fold may share one.
    assert np.median(errors) < 0.8 and np.percentile(errors, 99.9) < 6 and errors.max() < 20
    np.testing.assert_array_equal(layout.vertices[layout.triangles], mesh.triangles)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.floats(0, 0.05))
def test_a_rough_ball(seed, roughness):
    ball = trimesh.creation.icosphere(3)
    noise = np.random.default_rng(seed).normal(0, roughness, ball.vertices.shape)
    assert_texels_lead_back(Mesh(np.array(ball.vertices) + noise, np.array(ball.faces)))


def test_a_spiral_ramp_that_lies_over_itself():
    flat = sheet(60)
    angle, radius = 8 * flat.positions[:, 0], 0.7 + 0.3 * flat.positions[:, 2]
    ramp = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), 0.04 * angle])
    assert_texels_lead_back(Mesh(ramp, flat.triangles))


@pytest.mark.parametrize(("most", "count", "scale"), [(8, 3, 1), (2, 2, np.sqrt(14 / 16))])
def test_pages_hold_each_face_once(most, count, scale):
    mesh = sheet(30)
    charts = charts_of(mesh, np.full(len(mesh.triangles), 2000))  # 16 million texels
    pages, found = atlas.pages_of(charts, np.arange(len(charts.areas)), most)
    assert len(pages) == count and found == pytest.approx(scale)
    np.testing.assert_array_equal(np.sort(np.concatenate(pages)), np.arange(len(mesh.triangles)))
