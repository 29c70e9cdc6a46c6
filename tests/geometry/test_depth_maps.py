import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from elasticmvs.geometry.depth_maps import shifted_half_a_pixel

slopes = st.floats(-0.01, 0.01)


@given(slopes, slopes, st.sampled_from([-1, 1]))
def test_planes_shift_exactly_up_to_their_edges_and_holes(along_x, along_y, sign):
    y, x = np.indices((20, 30))

    def depth(offset):
        w = np.where(x + y / 2 < 18, 1, 2) + along_x * (x + offset) + along_y * (y + offset)
        return np.where((x // 3 == 2) & (y // 3 == 2), 0, 1 / w).astype(np.float32)

    shifted = shifted_half_a_pixel(depth(0), sign)
    assert shifted.dtype == np.float32
    np.testing.assert_allclose(shifted[1:-1], depth(sign / 2)[1:-1], rtol=1e-5)
