"""Vertices that carry lists, as OpenMVS writes its views and their weights."""

import numpy as np
import pytest
from captures import ply_with_lists
from hypothesis import given, settings
from hypothesis import strategies as st

from elasticmvs import ElasticMVSError
from elasticmvs.io import ply_reader


@pytest.mark.parametrize("order", "<>")
@settings(max_examples=20, derandomize=True, deadline=None)
@given(lengths=st.lists(st.integers(0, 255), min_size=1, max_size=9))
def test_lists_are_skipped_across_batches(tmp_path_factory, order, lengths):
    path, points = tmp_path_factory.mktemp("ply") / "a.ply", np.arange(3.0 * len(lengths)).reshape(-1, 3)
    path.write_bytes(ply_with_lists(points, lengths, order))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ply_reader, "BATCH", 4)
        np.testing.assert_array_equal(ply_reader.read_positions(path), points)


@pytest.mark.parametrize("missing", [1, 10, 30])
def test_cut_short_among_the_lists(tmp_path, missing):
    (tmp_path / "a.ply").write_bytes(ply_with_lists(np.ones((3, 3)), [2, 2, 2])[:-missing])
    with pytest.raises(ElasticMVSError, match=r"a\.ply: cut short"):
        ply_reader.read_positions(tmp_path / "a.ply")
