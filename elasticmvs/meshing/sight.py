"""What one photo shows of the mesh, and how well."""

from dataclasses import dataclass

import cv2
import numpy as np

from elasticmvs.calibration.vignetting import squared_radius
from elasticmvs.geometry.arrays import Array, dot, length
from elasticmvs.geometry.camera import Camera
from elasticmvs.meshing.rays import Tracer
from elasticmvs.meshing.sampling import sample
from elasticmvs.meshing.views import Views, nearest_pixels
from elasticmvs.scene.photos import resized

LONGEST_SIDE = 1024  # photos are judged at no more than this size; lengths below are in its pixels
STEP = 12  # a depth that grows by more pixels than this from one pixel to the next is an outline
FEATHER = 8  # a photo's weight fades over this distance to an outline, a mask or its edge
LEAST_FEATHER = 0.05
OTHER_SURFACE = 0.05  # share of the depth; where the view's own depth differs by more, it shows something else


@dataclass(frozen=True, eq=False)
class Sight:
    """Its images are (height, width) of `camera`."""

    camera: Camera
    farthest: Array  # depth beyond which a point is hidden; 0 at a mask
    feather: Array  # up to 1; less near an outline, and where the view has no depth of its own
    appearance: Array  # uint8: the blurred BGR, and the strength of the finest detail

    @property
    def size(self) -> tuple[int, int]:
        return self.camera.width, self.camera.height

    @property
    def nbytes(self) -> int:
        return int(self.farthest.nbytes + self.feather.nbytes + self.appearance.nbytes)


@dataclass(frozen=True, eq=False)
class Observations:
    """The n points that a photo shows."""

    points: Array  # their places among those asked for
    pixels: Array  # (n, 2)
    colours: Array  # (n, 4) float32: BGR and r^2
    detail: Array
    resolution: Array  # pixels of the full-size photo per unit of length, across the line of sight
    quality: Array  # resolution * cosine of the angle of view * feather


def sight_of(views: Views, index: int, tracer: Tracer) -> Sight:
    camera, square = views.cameras[index].reduced_to(LONGEST_SIDE), np.ones((3, 3), np.uint8)
    size, photo = (camera.width, camera.height), views.photo(index)
    grey = cv2.cvtColor(photo, cv2.COLOR_BGRA2GRAY)
    detail = cv2.convertScaleAbs(cv2.Laplacian(cv2.GaussianBlur(grey, (3, 3), 0), cv2.CV_16S), alpha=6)
    # A margin wider than any filter that reads the photo, so that no masked pixel has a share in a colour.
    is_masked = cv2.resize((photo[..., 3] == 0).astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0
    is_masked = cv2.dilate(is_masked.view(np.uint8), square, iterations=5) > 0
    appearance = cv2.GaussianBlur(resized(photo, *size), (5, 5), 0)
    appearance[..., 3] = cv2.blur(resized(detail, *size), (5, 5))

    depth = tracer.render(camera)[0]
    nearest, farthest = cv2.erode(depth, square), cv2.dilate(depth, square)
    own = cv2.resize(views.trusted_depth(index), size, interpolation=cv2.INTER_NEAREST_EXACT)
    is_clear = (farthest < nearest * (1 + 2 * STEP / camera.focal)) & ~is_masked
    is_confirmed = np.abs(own - depth) < OTHER_SURFACE * depth
    is_clear &= (own == 0) | is_confirmed
    is_clear[[0, -1]] = is_clear[:, [0, -1]] = False
    feather = (cv2.distanceTransform(is_clear.view(np.uint8), cv2.DIST_L2, 3) / FEATHER).clip(LEAST_FEATHER, 1)
    # What hides the surface and is missing from the mesh is missing from the view's depth too.
    confirmed = cv2.blur(is_confirmed.astype(np.float32), (max(size) // 16 | 1,) * 2)
    feather *= LEAST_FEATHER + (1 - LEAST_FEATHER) * confirmed
    # Beside an outline the farthest of the nine depths would let the hidden surface pass.
    farthest = np.where(depth > 0, np.minimum(farthest, depth * (1 + STEP / camera.focal)), farthest)
    return Sight(camera, np.where(is_masked, np.float32(0), farthest * (1 + 1.5 / camera.focal)), feather, appearance)


def visible(sight: Sight, points: Array) -> tuple[Array, Array, Array]:
    """The places of the points (n, 3) that the photo shows, their pixels and their depths."""
    camera = sight.camera
    towards = camera.intrinsics @ camera.cam_from_world[:3]
    x, y, depth = cv2.transform(points[None], towards)[0].T if len(points) else points.T
    with np.errstate(all="ignore"):
        pixels = np.column_stack([x / depth, y / depth])
    inside, cells = nearest_pixels(camera, pixels, depth)
    shown = inside[depth[inside] < sight.farthest.take(cells)]
    return shown, pixels.take(shown, axis=0), depth[shown]


def observe(sight: Sight, full_width: int, points: Array, normals: Array) -> Observations:
    camera = sight.camera
    shown, pixels, depth = visible(sight, points)
    rays = camera.centre.astype(np.float32) - points.take(shown, axis=0)
    cosine = np.maximum(dot(rays, normals.take(shown, axis=0)) / length(rays), 1e-3)
    colours = sample(sight.appearance, pixels).astype(np.float32)
    detail, colours[:, 3] = colours[:, 3].copy(), squared_radius(pixels[:, 0], pixels[:, 1], *sight.size)
    resolution = camera.focal * full_width / camera.width / depth
    return Observations(shown, pixels, colours, detail, resolution, resolution * cosine * sample(sight.feather, pixels))
