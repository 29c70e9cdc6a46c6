"""Whether a finer level of the pyramid is worth searching: a blurred or noisy photo loses its matches there."""

from collections.abc import Sequence

import numpy as np

from elasticmvs.native.structs import Grid, photometric_of
from elasticmvs.stereo.selection import CONFIDENT

SAMPLED_VIEWS = 6
SHARP = 0.5  # c_pho


def is_worth_searching(coarse: Sequence[Grid], fine: Sequence[Grid]) -> bool:
    """From the same nodes, matched on the two levels. Plain surfaces and sky lose their matches in sharp photos too, so
    it is enough that a quarter of the matches stay sharp.
    """
    before, after = (np.concatenate([photometric_of(nodes.values).ravel() for nodes in own]) for own in (coarse, fine))
    return bool(4 * (after > SHARP).sum() >= (before > CONFIDENT).sum())
