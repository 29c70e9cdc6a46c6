"""The window cost and the confidence terms in plain torch and float64, to test the kernels against.

It goes through 3D points and normals, where the kernels use homographies and inverse depth, so the two share
no algebra, only the tuned constants of cuda_ext/core/constants.h, which gives their units. Maps have shape
(height, width, ...), and normals are in the reference camera's frame.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, normalize, pad

from elasticmvs.geometry.camera import Camera
from elasticmvs.native.structs import CONSTANTS

PATTERN = CONSTANTS["kPatternX"], CONSTANTS["kPatternY"]
DISTANCE_FALLOFF: float = CONSTANTS["kDistanceFalloff"]
WINDOW_EMBEDDING_FALLOFF: float = CONSTANTS["kWindowEmbeddingFalloff"]
TEXTURE_SIGMA_SHARE: float = CONSTANTS["kTextureSigmaShare"]
MISMATCH_SIGMA_GAIN: float = CONSTANTS["kMismatchSigmaGain"]
MIXED_WINDOW_FALLOFF: float = CONSTANTS["kMixedWindowFalloff"]
MIN_RESOLUTION_RATIO: float = CONSTANTS["kMinResolutionRatio"]
SPREAD_WEIGHT: float = CONSTANTS["kSpreadWeight"]
HALF_SPREAD: float = CONSTANTS["kHalfSpread"]
UNSEEN_COST: float = CONSTANTS["kUnseenCost"]
MAX_FORESHORTENING: float = CONSTANTS["kMaxForeshortening"]
EXCESS_FALLOFF: float = CONSTANTS["kExcessFalloff"]
MISMATCH_FALLOFF: float = CONSTANTS["kMismatchFalloff"]
OFF_CENTRE_FALLOFF: float = CONSTANTS["kOffCentreFalloff"]
HALF_INFORMATION: float = CONSTANTS["kHalfInformation"]
RAMP_DISCOUNT: float = CONSTANTS["kRampDiscount"]
BEST_VIEW_SHIFT: float = CONSTANTS["kBestViewShift"]


@dataclass(frozen=True)
class Image:
    camera: Camera
    grey: Tensor  # levels from 0 to 255
    colour: Tensor  # (height, width, 3)
    embedding: Tensor | None = None  # (height, width, 8)


@dataclass(frozen=True)
class Surface:
    camera: Camera
    depth: Tensor
    normals: Tensor


@dataclass(frozen=True)
class Window:
    """Every pixel's window; the last axis runs over its samples."""

    image: Image
    pixels: Tensor  # (height, width, 32, 2)
    weights: Tensor

    def samples(self, image: Tensor) -> Tensor:
        return image[self.pixels[..., 1].long(), self.pixels[..., 0].long()]

    def mean(self, values: Tensor) -> Tensor:
        return (self.weights * values).sum(-1, keepdim=True)

    def centred(self, values: Tensor) -> Tensor:
        return values - self.mean(values)


def falloff(t: Tensor) -> Tensor:
    """The kernels' stand-in for exp(-t)."""
    return (1 - t / 8).clamp(min=0) ** 8


def rays(camera: Camera, pixels: Tensor) -> Tensor:
    """Pixels (..., 2) to points (..., 3) at depth 1, in the camera's frame."""
    homogeneous = torch.cat([pixels, torch.ones_like(pixels[..., :1])], -1)
    return homogeneous @ torch.from_numpy(camera.intrinsics).inverse().T


def into(other: Camera, camera: Camera, points: Tensor) -> Tensor:
    """Points (..., 3) from `camera`'s frame into `other`'s."""
    pose = torch.from_numpy(other.cam_from_world @ camera.world_from_cam)
    return points @ pose[:3, :3].T + pose[:3, 3]


def project(camera: Camera, points: Tensor) -> Tensor:
    return (points @ torch.from_numpy(camera.intrinsics).T)[..., :2] / points[..., 2:]


def last_pixel(camera: Camera) -> Tensor:
    return torch.tensor([camera.width - 1, camera.height - 1], dtype=torch.float64)


def in_view(camera: Camera, points: Tensor) -> Tensor:
    pixels = project(camera, points)
    return (points[..., 2] > 0) & ((pixels >= 0) & (pixels <= last_pixel(camera))).all(-1)


def on_plane(directions: Tensor, point: Tensor, normal: Tensor) -> Tensor:
    """Where rays from the camera meet the plane through `point`."""
    return directions * (point * normal).sum(-1, keepdim=True) / (directions * normal).sum(-1, keepdim=True)


def scale_spread(surface: Surface, sources: Sequence[Camera]) -> Tensor:
    """The mean square of the sources' steps along the view's axis, as shares of the depth."""
    steps = torch.tensor([(source.centre - surface.camera.centre) @ surface.camera.axis for source in sources])
    return steps.square().mean() / surface.depth**2


def scale_mismatch(surface: Surface, sources: Sequence[Camera]) -> Tensor:
    return 1 - 1 / (1 + (scale_spread(surface, sources) / HALF_SPREAD) ** 2)


def reference_window(image: Image, colour_sigma: float, surface: Surface, sources: Sequence[Camera]) -> Window:
    """Bilateral weights, from the distance to the centre in colour, position and embedding."""
    camera, pattern = image.camera, torch.tensor(PATTERN).T
    pixels = (torch.from_numpy(camera.pixel_grid())[:, :, None] + pattern).clamp(min=0).minimum(last_pixel(camera))
    x, y = pixels.long().unbind(-1)
    differences = (image.colour[y, x] - image.colour[:, :, None]).abs().sum(-1)
    typical = 1 / (1 / (differences + colour_sigma)).mean(-1, keepdim=True) - colour_sigma
    apart = torch.zeros_like(differences)
    if image.embedding is not None:
        apart = (image.embedding[y, x] - image.embedding[:, :, None]).square().clamp(max=1).sum(-1)
    widening = MISMATCH_SIGMA_GAIN * scale_mismatch(surface, sources) * falloff(MIXED_WINDOW_FALLOFF * apart.mean(-1))
    sigma = (colour_sigma + TEXTURE_SIGMA_SHARE * typical) * (1 + widening[..., None])
    weights = falloff(differences / sigma + DISTANCE_FALLOFF * (pattern**2).sum(-1) + WINDOW_EMBEDDING_FALLOFF * apart)
    return Window(image, pixels, weights / weights.sum(-1, keepdim=True))


def photometric_cost(window: Window, source: Image, surface: Surface, noise: float) -> tuple[Tensor, Tensor]:
    """Each pixel's cost 1 - (cov + noise²) / s and its NCC cov / s, where s² = (var + noise²) (var' + noise²)."""
    camera, weights = surface.camera, window.weights
    centres = torch.from_numpy(camera.pixel_grid())
    points = rays(camera, centres) * surface.depth[..., None]
    patch = on_plane(rays(camera, window.pixels), points[:, :, None], surface.normals[:, :, None])
    grid = 2 * project(source.camera, into(source.camera, camera, patch)) / last_pixel(source.camera) - 1
    theirs = grid_sample(source.grey[None, None], grid.flatten(0, 1)[None], padding_mode="border", align_corners=True)
    own, other = window.centred(window.samples(window.image.grey)), window.centred(theirs.view_as(weights))
    spread = (((weights * own**2).sum(-1) + noise**2) * ((weights * other**2).sum(-1) + noise**2)).sqrt()
    covariance = (weights * own * other).sum(-1)

    source_centre = into(camera, source.camera, torch.zeros(3, dtype=torch.float64))
    facing = ((points - source_centre) * surface.normals).sum(-1) / (points * surface.normals).sum(-1)
    seen = in_view(source.camera, into(source.camera, camera, points)) & (facing >= 1 / MAX_FORESHORTENING)
    return (1 - (covariance + noise**2) / spread).where(seen, UNSEEN_COST), (covariance / spread).where(seen, 0)


def mean_of_best_two(values: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(values)).topk(min(2, len(values)), dim=0).values.mean(0)


def gradients(window: Window) -> Tensor:
    """(height, width, 32, 2): the part of the image's gradient that no change of gain or offset explains."""
    padded = pad(window.image.grey[None], (1, 1, 1, 1), "replicate")[0]
    grey, both = window.centred(window.samples(window.image.grey)), []
    for difference in (padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]):
        gradient = window.centred(window.samples(difference / 2))
        both.append(gradient - grey * window.mean(gradient * grey) / (window.mean(grey**2) + 1e-7))
    return torch.stack(both, -1)


def centredness(window: Window) -> Tensor:
    """1 where the window's texture lies around its centre, and less as it lies to one side."""
    energy = window.weights * gradients(window).square().sum(-1)
    offsets = window.pixels - torch.from_numpy(window.image.camera.pixel_grid())[:, :, None]
    centre = (energy[..., None] * offsets).sum(-2) / (energy.sum(-1, keepdim=True) + 1e-10)
    return falloff(OFF_CENTRE_FALLOFF * centre.square().sum(-1))


def ramp_share(window: Window, noise: float) -> Tensor:
    """The share of each window's variance that its best linear fit explains."""
    grey, weights = window.centred(window.samples(window.image.grey)), window.weights[..., None]
    places = window.pixels - (weights * window.pixels).sum(-2, keepdim=True)
    along = (weights * places).mT @ grey[..., None]
    slopes = torch.linalg.solve((weights * places).mT @ places + 1e-3 * torch.eye(2), along)
    share: Tensor = (slopes * along).sum((-1, -2)) / (window.mean(grey**2)[..., 0] + noise**2)
    return share


def disparity_rate(surface: Surface, source: Camera) -> Tensor:
    """(height, width, 2): how far the source's patch moves over the reference per unit of inverse depth."""
    camera, nudge = surface.camera, 1e-7
    centres, eye = torch.from_numpy(camera.pixel_grid()), into(camera, source, torch.zeros(3, dtype=torch.float64))
    directions, depth = rays(camera, centres), surface.depth[..., None]
    landed = eye + on_plane(directions / (1 / depth + nudge) - eye, directions * depth - eye, surface.normals)
    return (project(camera, landed) - centres) / nudge


def information(
    window: Window, surface: Surface, sources: Sequence[Camera], costs: Tensor, correlations: Tensor, noise: float
) -> Tensor:
    """1 / variance of the depth, in pixels of disparity. `costs` and `correlations` are (sources, height, width)."""
    variance = window.mean(window.centred(window.samples(window.image.grey)) ** 2)[..., 0]
    excess = (costs + mean_of_best_two(list(-costs.clamp(max=1)))).clamp(min=0)
    view_weights = falloff(EXCESS_FALLOFF * excess + MISMATCH_FALLOFF * costs) * (costs < UNSEEN_COST)
    rates = torch.stack([disparity_rate(surface, source) for source in sources])
    curvatures = window.mean((gradients(window) * rates[..., None, :]).sum(-1) ** 2)[..., 0]
    per_w = (view_weights * curvatures / (2 * (variance + noise**2) * costs + noise**2)).sum(0)

    # Disparity is that of the typical source, or of the best two if theirs is less.
    far_away = Surface(surface.camera, torch.full_like(variance, 1e7), rays(surface.camera, window.pixels[:, :, 0]))
    typical = torch.stack([disparity_rate(far_away, source).square().sum(-1) for source in sources]).mean(0)
    typical /= 1 + SPREAD_WEIGHT * scale_spread(surface, sources)
    second = torch.cat([correlations, torch.zeros_like(costs[:1]).expand(2, -1, -1)]).topk(2, dim=0).values[1]
    widest = (rates.square().sum(-1) * ((correlations >= second) & (costs < UNSEEN_COST))).amax(0)
    return per_w / typical.minimum(widest + 1e-30)


def photometric_confidence(window: Window, surface: Surface, sources: Sequence[Image], noise: float) -> Tensor:
    """c_pho, before any geometric term."""
    costs, correlations = zip(*(photometric_cost(window, source, surface, noise) for source in sources), strict=True)
    cameras, matched = [source.camera for source in sources], torch.stack(correlations).clamp(0, 1)
    known = information(window, surface, cameras, torch.stack(costs), torch.stack(correlations), noise)
    best = mean_of_best_two(list(matched)).lerp(matched.amax(0), 2 * BEST_VIEW_SHIFT * scale_mismatch(surface, cameras))
    ramp = RAMP_DISCOUNT * ramp_share(window, noise)
    return ((best - ramp) / (1 - ramp)).clamp(min=0) * centredness(window) * known / (known + HALF_INFORMATION)


def reprojection_error(surface: Surface, source: Surface) -> Tensor:
    """Into the source, onto the plane of its nearest pixel, and back, in the coarser view's pixels.

    It is infinite where the source does not see the point.
    """
    centres = torch.from_numpy(surface.camera.pixel_grid())
    there = into(source.camera, surface.camera, rays(surface.camera, centres) * surface.depth[..., None])
    nearest = project(source.camera, there).round().clamp(min=0).minimum(last_pixel(source.camera))
    x, y = nearest.long().unbind(-1)
    theirs = on_plane(there, rays(source.camera, nearest) * source.depth[y, x, None], source.normals[y, x])
    back = project(surface.camera, into(surface.camera, source.camera, theirs))
    scale = source.camera.focal / there[..., 2] / (surface.camera.focal / surface.depth)
    return ((back - centres).square().sum(-1).sqrt() * (scale**2).clamp(MIN_RESOLUTION_RATIO, 1)).where(
        in_view(source.camera, there), torch.inf
    )


def geometric_confidence(surface: Surface, sources: Sequence[Surface], sigma: float) -> Tensor:
    """c_geo; `sigma` is in pixels."""
    return mean_of_best_two([falloff(0.5 * (reprojection_error(surface, source) / sigma) ** 2) for source in sources])


def smoothness_confidence(normals: Tensor, sigma: float) -> Tensor:
    """c_smo, from the normals two pixels away on each side; `sigma` is in radians."""
    unit, (height, width) = normalize(normals, dim=-1), normals.shape[:2]
    rows, columns = torch.arange(height), torch.arange(width)
    around = [unit[(rows + step).clamp(0, height - 1)] for step in (-2, 2)]
    around += [unit[:, (columns + step).clamp(0, width - 1)] for step in (-2, 2)]
    return falloff((1 - (torch.stack(around) * unit).sum(-1)).mean(0).clamp(min=0) / sigma**2)
