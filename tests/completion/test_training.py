"""The decoders and their training."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import command

from elasticmvs.completion.datasets import find_shapes, generated_shapes, visible_points
from elasticmvs.completion.generated import seen_from, surface_of
from elasticmvs.completion.model import ShapeModel
from elasticmvs.completion.networks import Phase, TreeDecoder, chamfer_loss, phase_at
from elasticmvs.completion.options import ShapeOptions
from elasticmvs.completion.trainer import train
from elasticmvs.io.config import read_options
from elasticmvs.io.ply import XYZ, vertices_from, write_ply
from elasticmvs.metrics import chamfer_distance
from elasticmvs.synthetic.shapes import Sphere

CONFIGS = Path(__file__).parents[2] / "configs"
TINY = ShapeOptions(
    branching=(4, 2, 4, 4),
    width=32,
    input_points=64,
    batch=8,
    generated_shapes=8,
    steps=120,
    gan_steps=30,
    device="cpu",
)
BALL = [Sphere((0, 0, 0), (1, 1, 1))]


@pytest.mark.parametrize(("decoder", "read"), [("tree", [1] * 6), ("mrt-ver1", [3] * 6), ("mrt-ver2", [1] * 5 + [3])])
def test_levels_heads_and_blending(decoder, read):
    network, codes = TreeDecoder(ShapeOptions(decoder=decoder, width=96)), torch.randn(2, 96)
    clouds = [network(codes, Phase(level)) for level in range(6)]
    assert [cloud.shape[1] for cloud in clouds] == [4, 8, 32, 128, 512, 2048]
    assert [
        head.in_features // level.outputs for head, level in zip(network.heads, network.levels, strict=True)
    ] == read
    torch.testing.assert_close(
        network(codes, Phase(3, 0.25)), 0.75 * clouds[2].repeat_interleave(4, 1) + 0.25 * clouds[3]
    )


def test_phases_grow_longer_and_blend_over_their_first_half():
    phases = [phase_at(step, ShapeOptions(steps=6300)) for step in range(6300)]
    assert np.bincount([phase.level for phase in phases]) == pytest.approx([100, 200, 400, 800, 1600, 3200], abs=1)
    assert [phases[3099 + step].blend for step in (800, 1600, 3200)] == pytest.approx([0.5, 1, 1])
    assert phase_at(0, ShapeOptions(growing=False)) == Phase(5, 1)


def test_loss_is_the_chamfer_distance():
    random = np.random.default_rng(0)
    cloud, target = random.random((1, 30, 3), np.float32), random.random((1, 50, 3), np.float32)
    loss = chamfer_loss(torch.from_numpy(cloud), torch.from_numpy(target), 50, random)
    assert loss.item() == pytest.approx(chamfer_distance(cloud[0], target[0]), rel=1e-5)


def test_a_camera_sees_a_cap_of_a_ball():
    points = surface_of(BALL, 8000, np.random.default_rng(0))
    assert np.mean(seen_from(BALL, points, np.array([0, 0, 4.0])) == (points[:, 2] > 0.25)) > 0.99
    visible = visible_points(points, np.array([0, 0, -1.0]))
    assert len(visible) > 0.35 * len(points) and np.mean(visible[:, 2] > -0.25) > 0.99


@pytest.mark.parametrize(("decoder", "growing"), [("tree", True), ("mrt-ver1", False)])
def test_auto_encoder_learns_its_shapes(tmp_path, decoder, growing):
    options = replace(
        TINY, task="autoencode", any_pose=False, decoder=decoder, growing=growing, learning_rate=0.02, steps=200
    )
    model = ShapeModel.load(train([], tmp_path, options))
    shapes = [generated_shapes(0, 8, 1024).example(index).whole for index in range(8)]
    table = np.array([[chamfer_distance(model.predict(given), shape) for shape in shapes] for given in shapes])
    assert table.diagonal().mean() < 0.75 * table.mean()
    path = model.interpolate(shapes[0], shapes[1], 3)
    np.testing.assert_allclose(path[2], model.decode(model.encode(shapes[1])[None])[0], atol=1e-5)


@pytest.mark.parametrize("stop_at", [0.3, 0.8], ids=["in the decoder", "in the GAN"])
def test_generation_resumes_to_the_same_weights(tmp_path, stop_at):
    def stop(stage, done):
        if done > stop_at:
            raise KeyboardInterrupt

    options = replace(TINY, task="generate", steps=20, gan_steps=20, validate_every=5)
    with pytest.raises(KeyboardInterrupt):
        train([], tmp_path / "broken", options, stop)
    resumed, whole = (train([], tmp_path / name, options) for name in ("broken", "whole"))
    assert resumed.read_bytes() == whole.read_bytes()
    samples = ShapeModel.load(whole).sample(3)
    assert samples.shape == (3, 128, 3) and not np.allclose(samples[0], samples[1])


def write_pcd(path, points):
    path.parent.mkdir(parents=True, exist_ok=True)
    header = (
        "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH {0}\nHEIGHT 1\nPOINTS {0}\nDATA ascii"
    )
    np.savetxt(path, points, header=header.format(len(points)), comments="")


def test_pcn_layout_keeps_its_frame_and_its_partial_clouds(tmp_path):
    ball = 0.3 * surface_of(BALL, 300, np.random.default_rng(0))
    for split in ("train", "val"):
        write_pcd(tmp_path / f"{split}/complete/02691156/a.pcd", ball)
        for view in range(2):
            write_pcd(tmp_path / f"{split}/partial/02691156/a/0{view}.pcd", ball[ball[:, view] > 0])
    example = find_shapes([tmp_path], TINY)[0].example(0)
    np.testing.assert_allclose(np.linalg.norm(example.whole, axis=1), 0.3, atol=1e-5)
    assert [(partial[:, view] > 0).all() for view, partial in enumerate(example.partials)] == [True, True]


def test_command_on_a_folder_of_clouds_and_meshes(tmp_path):
    write_ply(tmp_path / "data/ball.PLY", [vertices_from({XYZ: 50 * surface_of(BALL, 3000, np.random.default_rng(0))})])
    (tmp_path / "data/corner.obj").write_text("v 0 0 0\nv 2 0 0\nv 0 2 0\nv 0 0 2\nf 1 2 3\nf 1 2 4\nf 1 3 4\n")
    corner = find_shapes([tmp_path / "data"], TINY)[0].example(1).whole
    np.testing.assert_allclose(corner.min(1), -0.5, atol=0.03)
    words = "--steps", 4, "--batch", 2, "--width", 16, "--data", tmp_path / "data", "--out", tmp_path / "out"
    assert command("train", "--config", CONFIGS / "complete.yaml", *words) == 0
    assert ShapeModel.load(tmp_path / "out/shapes.safetensors").predict(corner).shape == (2048, 3)


@pytest.mark.parametrize(("name", "points"), [("autoencode", 2048), ("generate", 2048), ("complete_pcn", 16_384)])
def test_recipes_load(name, points):
    assert read_options(CONFIGS / f"{name}.yaml", ShapeOptions).points == points
