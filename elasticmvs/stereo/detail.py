"""Whether a finer level of the pyramid is worth searching: a blurred or noisy photo loses its matches there."""

from collections.abc import Sequence

from elasticmvs.native.structs import Grid, photometric_of
from elasticmvs.stereo.selection import CONFIDENT

SAMPLED_VIEWS = 6
LEAST_KEPT = 0.8  # share of the matches; sharp photos keep about 0.9


def is_worth_searching(coarse: Sequence[Grid], fine: Sequence[Grid]) -> bool:
    """From the same nodes, matched on the two levels."""
    before, after = (sum((photometric_of(nodes.values) > CONFIDENT).sum() for nodes in own) for own in (coarse, fine))
    return bool(after >= LEAST_KEPT * before)
