"""A small ray caster: exact depth, smooth edges, and shading that is the same from every side."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from elasticmvs.arrays import Array
from elasticmvs.scene.camera import Camera
from elasticmvs.synthetic.materials import Material
from elasticmvs.synthetic.shapes import Shape, Triple, length

EDGE_OFFSETS = np.array([[-1, -3], [3, -1], [1, 3], [-3, 1]]) / 8  # extra rays within a pixel on an edge


@dataclass(frozen=True)
class World:
    things: Sequence[tuple[Shape, Material]]
    lamp: Triple
    backdrop: Triple = (0.3, 0.3, 0.3)


def look_at(position: Triple, target: Triple, focal: float, width: int, height: int) -> Camera:
    forward = np.subtract(target, position) / np.linalg.norm(np.subtract(target, position))
    right = np.cross(forward, [0, 0, 1]) / np.linalg.norm(np.cross(forward, [0, 0, 1]))
    cam_from_world = np.eye(4)
    cam_from_world[:3, :3] = right, np.cross(forward, right), forward
    cam_from_world[:3, 3] = -cam_from_world[:3, :3] @ position
    intrinsics = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
    return Camera(intrinsics, cam_from_world, width, height)


def trace(world: World, origin: Array, directions: Array) -> tuple[Array, Array, Array]:
    """Per ray: linear colour (n, 3), depth (0 for a miss), and the position of the thing hit (-1 for a miss)."""
    depth, owner = np.full(len(directions), np.inf), np.full(len(directions), -1)
    for index, (shape, _) in enumerate(world.things):
        hit = shape.hit(origin, directions)
        owner[hit < depth] = index
        depth = np.minimum(depth, hit)
    colour = np.full(directions.shape, world.backdrop)
    for index, (shape, material) in enumerate(world.things):
        rays = np.flatnonzero(owner == index)
        points = origin + directions[rays] * depth[rays, None]
        towards = world.lamp - points
        facing = np.einsum("ij,ij->i", shape.normals(points), towards) / length(towards)
        colour[rays] = material.albedo(points) * (0.4 + 0.6 * np.maximum(facing, 0))[:, None]
    return colour, np.where(owner >= 0, depth, 0), owner


def render(world: World, camera: Camera, random: np.random.Generator) -> tuple[Array, Array]:
    """A photo (height, width, 3) uint8 BGR with sensor noise, and the depth at the pixel centres (0: nothing)."""
    size, pixels = (camera.height, camera.width), camera.pixel_grid().reshape(-1, 2)
    colour, depth, owner = trace(world, camera.centre, camera.rays(pixels))
    owners = owner.reshape(size).astype(np.float32)
    edges = np.flatnonzero(cv2.morphologyEx(owners, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))
    extra = trace(world, camera.centre, camera.rays((pixels[edges, None] + EDGE_OFFSETS).reshape(-1, 2)))[0]
    colour[edges] = (colour[edges] + extra.reshape(-1, len(EDGE_OFFSETS), 3).sum(1)) / (len(EDGE_OFFSETS) + 1)
    photo = 255 * colour.clip(0, 1) ** (1 / 2.2) + random.normal(0, 0.7, colour.shape)
    return np.rint(photo).clip(0, 255).astype(np.uint8).reshape(*size, 3), depth.reshape(size)
