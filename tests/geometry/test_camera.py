import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from elasticmvs.geometry.camera import Camera
from elasticmvs.synthetic.shapes import rotation

seeds = st.integers(0, 10**6)


def random_camera(random, offset=0.0):
    pose = np.eye(4)
    pose[:3, :3] = rotation(random.normal(size=3), random.uniform(0, 20))
    pose[:3, 3] = -pose[:3, :3] @ (random.normal(size=3) * 0.3 + offset)
    return Camera(np.array([[500, 0.3, 310], [0, 520, 250], [0, 0, 1.0]]), pose, 640, 480)


def test_projection_by_hand():
    pose = np.array([[0, -1, 0, 1], [1, 0, 0, 0], [0, 0, 1, 2], [0, 0, 0, 1.0]])
    camera = Camera(np.array([[100, 0, 50], [0, 200, 40], [0, 0, 1.0]]), pose, 100, 80)
    pixel, depth = camera.project(np.array([0.2, 0.6, 2.0]))
    np.testing.assert_allclose([*pixel, depth], [60, 50, 4])


@given(seeds, st.sampled_from([0.0, 5e6]))
def test_float32_link_carries_pixels_as_projection_does(seed, offset):
    random = np.random.default_rng(seed)
    first, second = random_camera(random, offset), random_camera(random, offset)
    pixel, depth = random.uniform(0, 480, 2), np.array(random.uniform(3, 9))
    expected, their_depth = second.project(first.unproject(pixel, depth))
    there, back = first.link_to(second)
    carried, returned = there @ [*pixel, 1, 1 / depth], back @ [*expected, 1, 1 / their_depth]
    np.testing.assert_allclose(carried[:2] / carried[2], expected, atol=1e-2)
    np.testing.assert_allclose(returned[:2] / returned[2], pixel, atol=1e-2)


@given(seeds, st.integers(20, 900), st.integers(20, 900))
def test_resizing_keeps_the_outer_corners(seed, width, height):
    camera = random_camera(np.random.default_rng(seed))
    corners = camera.unproject(np.array([[-0.5, -0.5], [639.5, 479.5]]), np.ones(2))
    expected = [[-0.5, -0.5], [width - 0.5, height - 0.5]]
    np.testing.assert_allclose(camera.resized(width, height).project(corners)[0], expected, atol=1e-6)
