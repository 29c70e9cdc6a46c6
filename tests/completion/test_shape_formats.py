"""Text clouds as people and spreadsheets save them."""

import numpy as np
import pytest

from elasticmvs import ElasticMVSError
from elasticmvs.completion.shape_formats import read_surface

ROWS = "1.5 -2.25 1003.5 9\n0.125 2 3 9\n4 5.5 -6 9\n"
POINTS = [[1.5, -2.25, 1003.5], [0.125, 2, 3], [4, 5.5, -6]]
HEADERS = {
    "xyz": "//X Y Z Intensity\n3\n",
    "pcd": "# .PCD v0.7\nFIELDS x y z i\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\nPOINTS 3\nDATA ascii\n",
}
SAVED_AS = {
    "as it is": lambda text: text,
    "old mac": lambda text: text.replace("\n", "\r"),
    "commas": lambda text: text.replace(" ", ","),
    "decimal commas": lambda text: text.replace(".", ","),
    "minus signs": lambda text: text.replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("suffix", HEADERS)
@pytest.mark.parametrize("saved", SAVED_AS)
def test_any_spelling(tmp_path, suffix, saved):
    (path := tmp_path / f"a.{suffix}").write_bytes((HEADERS[suffix] + SAVED_AS[saved](ROWS)).encode("utf-8-sig"))
    np.testing.assert_array_equal(read_surface(path, 3), POINTS)


@pytest.mark.parametrize(
    ("suffix", "rows", "cause"),
    [("xyz", ROWS + "7 8\n", "line 6: expected 3"), ("pcd", ROWS * 2, "counts 3 points, but 6")],
)
def test_no_line_is_skipped(tmp_path, suffix, rows, cause):
    (path := tmp_path / f"a.{suffix}").write_text(HEADERS[suffix] + rows)
    with pytest.raises(ElasticMVSError, match=cause):
        read_surface(path, 3)
