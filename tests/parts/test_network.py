import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from elasticmvs import ElasticMVSError
from elasticmvs.native.backend import cpu_backend
from elasticmvs.native.structs import PART_RADIUS
from elasticmvs.parts.architecture import network_input
from elasticmvs.parts.embedder import Embedder
from elasticmvs.parts.weights import BUNDLED, FORMAT, read_weights
from elasticmvs.synthetic.materials import Material
from elasticmvs.synthetic.render import World, look_at, render
from elasticmvs.synthetic.shapes import Box
from elasticmvs.training.network import Network


def random_photo(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


@pytest.mark.parametrize("size", [(33, 47), (64, 38)])
def test_native_network_equals_torch_with_batch_norm(backend, size):
    torch.manual_seed(1)
    network, photo = Network(), random_photo(*size)
    inputs = torch.from_numpy(network_input(photo))[None]
    with torch.no_grad():
        for _ in range(3):
            network(inputs)  # moves the running statistics
        expected = network.eval()(inputs)[0].numpy()
    np.testing.assert_allclose(Embedder(network.export(), backend).embed(photo), expected, atol=2e-4)


@pytest.mark.parametrize(
    ("size", "shape", "step"), [((16, 17), (16, 17), 1), ((301, 40), (151, 20), 2), ((90, 1100), (23, 275), 4)]
)
def test_any_photo_size_gives_unit_vectors_whatever_the_thread_count(size, shape, step):
    one, three = (Embedder(read_weights(BUNDLED), cpu_backend(threads))(random_photo(*size)) for threads in (1, 3))
    assert (one[0].shape, one[1]) == ((*shape, 8), step)
    np.testing.assert_allclose(np.linalg.norm(one[0], axis=-1), 1, atol=1e-5)
    np.testing.assert_array_equal(one[0], three[0])


def test_bundled_weights_tell_a_box_from_its_wall_and_floor():
    paint = Material((0.6, 0.6, 0.62))
    things = [
        (Box((0, 2.5, 1.5), (9, 0.5, 3)), paint),
        (Box((0, 0, -0.5), (9, 9, 0.5)), Material((0.2, 0.3, 0.4), 0.4, 0.05)),
        (Box((0, 0.5, 0.5), (0.5, 0.3, 0.5)), Material((0.45, 0.45, 0.5))),
    ]
    camera = look_at((0.2, -3, 1.3), (0, 0, 0.7), 300, 320, 240)
    photo = render(World(things, (-1, -2, 2.5), softness=0.4), camera, np.random.default_rng(0))[0]
    vectors = Embedder(read_weights(BUNDLED), cpu_backend(2)).embed(photo)
    wall, floor = [(-1.2, 2, 1.5), (-0.3, 2, 1.7)], [(-1.2, 0, 0), (-0.3, -0.3, 0)]
    box = [(-0.4, 0.2, 0.85), (0.4, 0.2, 0.2)]
    x, y = np.rint(camera.project(np.array(wall + floor + box))[0]).astype(int).T
    together = np.linalg.norm(vectors[y, x][:, None] - vectors[y, x], axis=-1) <= PART_RADIUS
    np.testing.assert_array_equal(together, np.kron(np.eye(3), np.ones((2, 2))))
    assert BUNDLED.stat().st_size <= 10e6


def stored(path, change=None, stored_format=FORMAT):
    save_file(read_weights(BUNDLED) | (change or {}), path, {"format": stored_format})


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "no such weights file"),
        (lambda path: path.write_bytes(BUNDLED.read_bytes()[:-100]), "damaged"),
        (lambda path: torch.save({}, path), "not a safetensors file"),
        (lambda path: stored(path, stored_format="other"), "format 'other'"),
        (lambda path: stored(path, {"head.bias": np.zeros(9)}), r"head.bias has shape \(9,\).*needs \(8,\)"),
        (lambda path: stored(path, {"head.bias": np.full(8, np.nan)}), "NaN"),
    ],
)
def test_bad_weights(tmp_path, make, cause):
    make(tmp_path / "mine.safetensors")
    with pytest.raises(ElasticMVSError, match=f"mine.safetensors: .*{cause}"):
        read_weights(tmp_path / "mine.safetensors")
