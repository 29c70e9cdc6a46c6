"""What the learned parts are compared with. Each but the last is an `Embed`."""

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array, unit_length
from elasticmvs.parts.architecture import DIMENSIONS
from elasticmvs.parts.embedder import reduced_photo
from elasticmvs.parts.weights import Weights
from elasticmvs.training.network import Network

SUPERPIXELS, CLUSTERS = 100, 4
PRETRAINED = "microsoft/resnet-50"


def colour_and_position(photo: Array) -> tuple[Array, int]:
    """A part reaches about 25 Lab units in colour, or half the photo in position."""
    small, step = reduced_photo(photo)
    lab = cv2.cvtColor(cv2.GaussianBlur(small, (5, 5), 1).astype(np.float32) / 255, cv2.COLOR_BGR2Lab)
    x, y = np.meshgrid(*(np.linspace(-0.5, 0.5, side) for side in small.shape[1::-1]))
    lightness = lab[..., 0] / 40
    features = [np.cos(lightness), np.sin(lightness), lab[..., 1] / 40, lab[..., 2] / 40, x, y, 0 * x, 0 * x]
    return unit_length(np.dstack(features).astype(np.float32)), step


def slic_labels(photo: Array) -> Array:
    from skimage.segmentation import slic

    return np.asarray(slic(photo[..., ::-1], SUPERPIXELS, start_label=0))


def superpixels(photo: Array) -> tuple[Array, int]:
    """One random direction per SLIC label."""
    small, step = reduced_photo(photo)
    labels = slic_labels(small)
    directions = np.random.default_rng(0).standard_normal((labels.max() + 1, DIMENSIONS), np.float32)
    return unit_length(directions[labels]), step


def untrained_weights() -> Weights:
    import torch

    torch.manual_seed(0)
    return Network().export()


def pretrained_clusters(photo: Array) -> Array:
    """Labels from a non-negative factorisation of ImageNet features, which is how JDACS finds its parts."""
    import torch
    from transformers import AutoModel

    rgb = (photo[..., ::-1] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        output = AutoModel.from_pretrained(PRETRAINED)(
            torch.from_numpy(rgb).float().permute(2, 0, 1)[None], output_hidden_states=True
        )
    maps = output.hidden_states[-2][0].permute(1, 2, 0).numpy()
    features, random = maps.reshape(-1, maps.shape[-1]), np.random.default_rng(0)
    shares, bases = random.random((len(features), CLUSTERS)), random.random((CLUSTERS, features.shape[1]))
    for _ in range(100):
        bases *= shares.T @ features / (shares.T @ shares @ bases + 1e-9)
        shares *= features @ bases.T / (shares @ (bases @ bases.T) + 1e-9)
    shares *= np.linalg.norm(bases, axis=1)
    labels: Array = cv2.resize(shares.reshape(*maps.shape[:2], CLUSTERS), photo.shape[1::-1]).argmax(-1)
    return labels
