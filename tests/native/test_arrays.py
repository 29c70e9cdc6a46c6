"""The bindings refuse arrays that they would misread."""

import numpy as np
import pytest

from elasticmvs import FusionOptions
from elasticmvs.native.backend import cpu_backend

GOOD = np.ones((8, 8), np.float32)


@pytest.mark.parametrize(
    ("depth", "cause"),
    [
        (GOOD.astype(float), "type, layout or device"),
        (np.ones((8, 16), np.float32)[:, ::2], "type, layout or device"),
        (np.ones((8, 8, 3), np.float32), "channels"),
        (np.ones((0, 8), np.float32), "too small"),
        (np.ones((8, 9), np.float32), "height or width"),
    ],
)
def test_wrong_input(depth, cause):
    with pytest.raises(ValueError, match=cause):
        cpu_backend(1).kernels.deduplicate(FusionOptions(), [], depth, GOOD.copy())


def test_read_only_output():
    output = GOOD.copy()
    output.flags.writeable = False
    with pytest.raises(ValueError, match="unique"):
        cpu_backend(1).kernels.deduplicate(FusionOptions(), [], GOOD, output)


def test_unknown_instruction_set():
    with pytest.raises(ValueError, match="cannot run"):
        cpu_backend(1, "mmx")
