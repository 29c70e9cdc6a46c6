"""Gains from samples whose exposures are known."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from elasticmvs.calibration.exposure import fit_exposure, ratios_of
from elasticmvs.calibration.vignetting import NONE


def fitted(exposures, others, random, outliers=0.0):
    def ratios(group):
        values = random.uniform(60, 150, (150, 1, 3)) * exposures[group]
        values = np.where(random.random((150, len(group), 1)) < outliers, random.uniform(20, 240, values.shape), values)
        return ratios_of(np.pad(values, [(0, 0), (0, 0), (0, 1)]), NONE)

    return fit_exposure(others, [ratios([k, *own]) for k, own in enumerate(others)], NONE).gains


@settings(max_examples=12)
@given(st.integers(0, 1000), st.sampled_from([2, 9, 600]), st.floats(0, 0.2))
def test_neighbours_along_a_walk_come_out_alike(seed, count, outliers):
    random = np.random.default_rng(seed)
    exposures = random.uniform(0.6, 1.5, (count, 3))
    others = [[n for n in range(k - 2, k + 3) if n != k and 0 <= n < count] for k in range(count)]
    gains = fitted(exposures, others, random, outliers)
    assert np.abs(np.diff(np.log(gains * exposures), axis=0)).max() < 0.005
    np.testing.assert_allclose(np.log(gains).mean(0), 0, atol=1e-3)


def test_a_view_that_shares_nothing_stays_as_it_is():
    gains = fitted(np.array([[1.0], [0.5], [0.0]]), [[1, 2], [0], []], np.random.default_rng(0))
    np.testing.assert_allclose(gains, np.repeat([[0.5**0.5], [2**0.5], [1]], 3, 1), rtol=1e-3)
