"""A broken file of the evaluation is refused with its cause."""

import pytest

from elasticmvs import ElasticMVSError
from elasticmvs.evaluation.depth import unit_of
from elasticmvs.evaluation.tnt import read_volume
from elasticmvs.io.ply_reader import read_positions

VOLUME = '{"orthogonal_axis": "Y", "axis_min": -1, "axis_max": 2, "bounding_polygon": [[0,0,0], [1,0,0], [1,0,1]]}'
PLY = (
    "ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nproperty float y\nproperty float z\nend_header\n1 2 3\n"
)


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_volume, VOLUME.replace("-1", "NaN"), "axis_min below axis_max"),
        (read_volume, VOLUME.replace('"Y"', '""'), "X, Y or Z"),
        (read_volume, VOLUME.replace("}", ",}"), "not JSON: .* line 1"),
        (lambda path: unit_of(path.parent), '{"depth_unit": NaN}', "positive number"),
        (lambda path: unit_of(path.parent), '{"depth_unit": -1}', "positive number"),
        (read_positions, PLY.replace("\n", "\r"), "carriage return"),
        (read_positions, PLY.replace("element ", "element\N{NO-BREAK SPACE}"), r"damaged at .*element\\xc2\\xa0"),
    ],
)
def test_cause_is_named(tmp_path, read, text, cause):
    (path := tmp_path / "truth.json").write_bytes(text.encode())
    with pytest.raises(ElasticMVSError, match=cause):
        read(path)
