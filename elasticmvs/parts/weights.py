"""Weights files: safetensors, so that loading one runs no code."""

from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from elasticmvs.arrays import Array
from elasticmvs.errors import ElasticMVSError
from elasticmvs.parts.architecture import LAYERS

Weights = dict[str, Array]  # `<layer>.weight` and `<layer>.bias`, float32

BUNDLED = Path(__file__).with_name("bundled.safetensors")
FORMAT = "elasticmvs-parts-1"
SHAPES = {
    f"{name}.{kind}": shape
    for name, layer in LAYERS.items()
    for kind, shape in (("weight", (layer.outputs, layer.fan_in)), ("bias", (layer.outputs,)))
}


def write_weights(path: Path, weights: Weights) -> None:
    unfinished = path.with_name(f".{path.name}.part")
    unfinished.write_bytes(save({name: weights[name].astype(np.float16) for name in SHAPES}, {"format": FORMAT}))
    unfinished.replace(path)


def read_weights(path: Path) -> Weights:
    if not path.is_file():
        raise ElasticMVSError(f"{path}: no such weights file; --parts takes bundled, off or a file that training wrote")
    try:
        with safe_open(path, "numpy") as file:
            stored_format = (file.metadata() or {}).get("format")
            if stored_format != FORMAT:
                raise ElasticMVSError(f"{path}: holds weights of format {stored_format!r}, not {FORMAT!r}")
            shapes = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
            for name, shape in SHAPES.items():
                if shapes.get(name) != shape:
                    raise ElasticMVSError(f"{path}: {name} has shape {shapes.get(name)}, but the network needs {shape}")
            weights = {name: file.get_tensor(name).astype(np.float32) for name in SHAPES}
    except (SafetensorError, TypeError) as error:
        raise ElasticMVSError(f"{path}: damaged, or not a safetensors file: {error}") from None
    if not all(np.isfinite(values).all() for values in weights.values()):
        raise ElasticMVSError(f"{path}: damaged: it holds NaN or infinite weights")
    return weights


def named_weights(name: str) -> Weights | None:
    """From `bundled`, `off` or a path."""
    return None if name == "off" else read_weights(BUNDLED if name == "bundled" else Path(name))
