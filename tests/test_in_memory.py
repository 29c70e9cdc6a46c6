"""`estimate_depth` and `open_run`."""

import json

import cv2
import numpy as np
import pytest
import torch
from helpers import HEIGHT, PIXEL, WIDTH, cameras, columns, read_cloud, read_pfm

from elasticmvs import ElasticMVSError, Options, StereoOptions, estimate_depth, open_run, reconstruct
from elasticmvs.synthetic.render import look_at


@pytest.fixture
def given(rendered, finished):
    views = json.loads((finished / "views.json").read_text())
    return {
        "images": [cv2.imread(str(path))[..., ::-1] for path in sorted((rendered[0] / "images").iterdir())],
        "intrinsics": cameras()[0].intrinsics,
        "cam_from_world": [camera.cam_from_world for camera in cameras()],
        "depth_range": [view["depth_range"] for view in views],
    }


def test_gives_the_depth_of_reconstruct_and_writes_nothing(given, finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    for k, own in enumerate(estimate_depth(**given)):
        np.testing.assert_array_equal(own.depth, read_pfm(finished / f"depth/{k:08d}.pfm"))
        np.testing.assert_array_equal(own.confidence, read_pfm(finished / f"confidence/{k:08d}.pfm"))
        np.testing.assert_array_equal(own.image, given["images"][k])
        assert own.normal.shape == (HEIGHT, WIDTH, 3) and np.median(own.normal[..., 2]) < -0.9
    assert not list(tmp_path.iterdir())


def test_torch_in_gives_torch_out(given, finished):
    tensors = {name: torch.from_numpy(np.array(values)) for name, values in given.items()}
    tensors["images"] = (tensors["images"].permute(0, 3, 1, 2) / 255).requires_grad_()
    depth = estimate_depth(**tensors | {"cam_from_world": list(tensors["cam_from_world"][:, :3])})[2].depth
    assert torch.equal(depth, torch.from_numpy(read_pfm(finished / "depth/00000002.pfm").copy()))


def test_masks_sources_and_names_are_those_of_a_folder(given, scene, tmp_path):
    mask = np.full((HEIGHT, WIDTH), 255, np.uint8)
    mask[30:70, 20:60] = 0
    (scene / "masks").mkdir()
    cv2.imwrite(str(scene / "masks/00000001.png"), mask)
    (scene / "pair.txt").write_text("3\n1\n2 2 1 4 1\n2\n1 1 1\n4\n2 2 1 1 1\n")
    options = Options(max_size=120)
    reconstruct(scene, tmp_path / "run", options)
    three = {name: [given[name][k] for k in (1, 2, 4)] for name in ("images", "cam_from_world", "depth_range")}
    names, sources = ["00000001", "00000002", "00000004"], [[1, 2], [0], [1, 0]]
    maps = estimate_depth(**given | three, masks=[mask, None, None], sources=sources, names=names, options=options)
    for own in maps:
        np.testing.assert_array_equal(own.depth, read_pfm(tmp_path / f"run/depth/{own.name}.pfm"))
    assert not maps[0].depth[25:50, 17:42].any() and maps[0].intrinsics[0, 0] == pytest.approx(180 * 120 / WIDTH)


def test_the_range_is_worked_out_and_a_lonely_view_keeps_its_place(given, rendered):
    away = look_at((0, -3, 0), (0, -9, 0), 180, WIDTH, HEIGHT).cam_from_world
    images, poses = given["images"], given["cam_from_world"]
    maps = estimate_depth(
        [*images[:2], images[0][::-1], *images[2:]], given["intrinsics"], [*poses[:2], away, *poses[2:]]
    )
    assert not maps[2].depth.any() and maps[2].depth.shape == (HEIGHT, WIDTH)
    assert np.median(np.abs(maps[3].depth - rendered[1][2])) < 0.5 * PIXEL


@pytest.mark.parametrize("kind", ["dense and small", "sparse"])
def test_a_prior_decides_between_the_periods_of_a_pattern(kind):
    """A wall at depth 3 shifts by 12 pixels per step, and its pattern repeats every 8: depths 9 and 1.8 fit too."""
    pattern = np.tile(cv2.blur(np.random.default_rng(0).integers(0, 256, (HEIGHT, 8, 3), np.uint8), (2, 2)), (1, 30, 1))
    row = [look_at((0.2 * k, -3, 0), (0.2 * k, 0, 0), 180, WIDTH, HEIGHT) for k in range(3)]
    arguments = [pattern[:, 12 * k :][:, :WIDTH] for k in range(3)], row[0].intrinsics, [c.cam_from_world for c in row]
    prior = np.full((30, 40), 3.05) if kind != "sparse" else np.full((HEIGHT, WIDTH), np.nan)
    if kind == "sparse":
        prior[::2, ::2] = 2.95
    options, right = Options(stereo=StereoOptions(refine_poses=False)), []
    for own in (None, [prior] * 3):
        depth = estimate_depth(*arguments, depth_range=(1.2, 12), prior=own, options=options)[1].depth
        right.append(np.mean(np.abs(depth[:, 30:-30] - 3) < 0.02))
    assert right[0] < 0.7 and right[1] > 0.95


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("images", "photos/"),
        ("images", None),
        ("images", [np.zeros((HEIGHT, WIDTH, 3), np.uint8)]),
        ("images", np.zeros((5, HEIGHT, WIDTH, 2), np.uint8)),
        ("images", np.full((5, HEIGHT, WIDTH, 3), 200.0)),
        ("images", np.zeros((5, HEIGHT, WIDTH, 3), np.int64)),
        ("images", ["a.jpg"] * 5),
        ("intrinsics", np.eye(4)),
        ("intrinsics", np.zeros((3, 3))),
        ("intrinsics", [np.eye(3), np.eye(2)]),
        ("intrinsics", {"fx": 1}),
        ("cam_from_world", np.eye(4)),
        ("cam_from_world", np.zeros((5, 4, 4))),
        ("cam_from_world", np.full((5, 4, 4), np.nan)),
        ("depth_range", (6, 1)),
        ("depth_range", 3),
        ("masks", [np.ones((HEIGHT, WIDTH))] * 4),
        ("masks", np.ones((5, WIDTH, HEIGHT))),
        ("prior", np.ones((5, HEIGHT, WIDTH, 3))),
        ("sources", [[7]] * 5),
        ("names", ["a"] * 5),
        ("options", {"preset": "fast"}),
        ("embed", "dino"),
        ("embed", lambda photo: np.zeros((HEIGHT, WIDTH, 8))),
        ("embed", lambda photo: (np.zeros((HEIGHT, WIDTH, 384)), 1)),
        ("embed", lambda photo: (torch.zeros(8, HEIGHT, WIDTH), 1)),
        ("embed", lambda photo: (np.zeros((HEIGHT, WIDTH, 8)), 2)),
        ("embed", lambda photo: (np.zeros((HEIGHT, WIDTH, 8)), 0.5)),
        ("embed", lambda photo: (np.full((HEIGHT, WIDTH, 8), np.nan), 1)),
    ],
)
def test_a_wrong_argument_is_named(given, name, value):
    with pytest.raises(ElasticMVSError, match=f"^{name}[^\n]*$"):
        estimate_depth(**given | {name: value})


def test_embed_may_return_a_tensor(given):
    vectors = np.eye(8, dtype=np.float32)[np.arange(81) // 20] * np.ones((60, 1, 1), np.float32)
    plain, tensor = (estimate_depth(**given, embed=lambda _, v=v: (v, 2)) for v in (vectors, torch.from_numpy(vectors)))
    np.testing.assert_array_equal(plain[0].depth, tensor[0].depth)


def test_open_run(finished, given):
    run, cloud = open_run(str(finished)), read_cloud(finished)
    assert run.names == [f"{k:08d}" for k in range(5)] and len(list(run.maps)) == 5 and len(run.maps[1:3]) == 2
    np.testing.assert_array_equal(run.cam_from_world, given["cam_from_world"])
    np.testing.assert_array_equal(run.cloud.positions, columns(cloud))
    np.testing.assert_array_equal(run.cloud.colours, columns(cloud, ("red", "green", "blue")))
    stored, exact = run.maps[-1], estimate_depth(**given)[-1]
    np.testing.assert_array_equal(stored.depth, exact.depth)
    for name, tolerance in (("normal", 0.01), ("factors", 0.003), ("intrinsics", 0), ("image", 12)):
        np.testing.assert_allclose(vars(stored)[name], vars(exact)[name].astype(float), atol=tolerance)
    assert torch.equal(open_run(finished, "cpu").cloud.confidence, torch.from_numpy(cloud["confidence"].copy()))


@pytest.mark.parametrize(("name", "arguments"), [("path", [3]), ("device", [".", "abacus"]), ("not a finished", ["."])])
def test_open_run_names_what_is_wrong(name, arguments):
    with pytest.raises(ElasticMVSError, match=name):
        open_run(*arguments)
