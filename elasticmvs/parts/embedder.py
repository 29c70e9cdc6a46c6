"""Runs the network on the native kernels: no torch to install or import, and one result for any thread count."""

import hashlib
import math

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array, DeviceArray, unit_length
from elasticmvs.native.backend import Backend
from elasticmvs.native.structs import Convolution
from elasticmvs.parts.architecture import LAYERS, WIDTHS, forward, network_input
from elasticmvs.parts.weights import Weights
from elasticmvs.stereo.inputs import Parts
from elasticmvs.stereo.pyramid import part_step


def reduced_photo(photo: Array, least_step: int = 1) -> tuple[Array, int]:
    """The pyramid level that the network runs on, and its step."""
    step = max(part_step(max(photo.shape[:2])), least_step)
    for _ in range(step.bit_length() - 1):
        photo = cv2.pyrDown(photo)
    return photo, step


class Embedder:
    def __init__(self, weights: Weights, backend: Backend) -> None:
        self.weights, self.backend = weights, backend
        self.layers = {
            name: Convolution(
                backend.upload(np.vstack([weights[f"{name}.weight"].T, weights[f"{name}.bias"]]).copy()),
                layer.kernel,
                layer.stride,
                layer.relu,
            )
            for name, layer in LAYERS.items()
        }

    def __call__(self, photo: Array) -> tuple[Array, int]:
        """Unit vectors (rows, columns, 8) for a photo in uint8 BGR, and the pixels between them."""
        small, step = reduced_photo(photo)
        return self.embed(small), step

    def embed(self, photo: Array) -> Array:
        height, width = photo.shape[:2]
        missing = [max(2 ** (len(WIDTHS) - 1) + 1 - side, 0) for side in (height, width)]  # for the coarsest scale
        inputs = network_input(cv2.copyMakeBorder(photo, 0, missing[0], 0, missing[1], cv2.BORDER_REPLICATE))
        return unit_length(self.backend.download(forward(self.apply, self.backend.upload(inputs)))[:height, :width])

    def apply(self, name: str, features: DeviceArray, skip: DeviceArray | None) -> DeviceArray:
        layer = LAYERS[name]
        size = [math.ceil(side / layer.stride) for side in (features if skip is None else skip).shape[:2]]
        output = self.backend.empty(*size, layer.outputs)
        self.backend.kernels.convolve(self.layers[name], features, skip, output)
        return output


def parts_of(weights: Weights, backend: Backend) -> Parts:
    digest = hashlib.sha256(b"".join(weights[name].tobytes() for name in sorted(weights)))
    return Parts(Embedder(weights, backend), digest.hexdigest())
