"""Working out depth ranges and source views from the photos and poses."""

from collections.abc import Sequence

import numpy as np

from elasticmvs.geometry.arrays import Array, dot, length
from elasticmvs.geometry.camera import Camera
from elasticmvs.scene.view import View

NEARBY_VIEWS, FARTHER_VIEWS, STRIDES = 50, 16, (8, 32, 128)
CHOSEN_SOURCES = 16
MOST_POINTS = 128
BEST_ANGLE, TOO_WIDE = 8.0, 20.0  # degrees; see angle_score


def nearest_of(places: Array, wanted: Array, count: int) -> tuple[Array, Array]:
    """Distances (wanted, count) to the nearest places, and their positions."""
    if len(places) > NEARBY_VIEWS:
        from scipy.spatial import KDTree  # its import would be a tenth of a small scene's time

        found: tuple[Array, Array] = KDTree(places).query(wanted, count)
        return found
    distances = np.linalg.norm(wanted[:, None] - places, axis=-1)
    return np.sort(distances)[:, :count], distances.argsort(kind="stable")[:, :count]


def nearby_views(views: Sequence[View], wanted: Sequence[int]) -> dict[int, list[int]]:
    """For each wanted view, others that stand near it and look roughly its way, nearest first.

    The nearest frames of a video have no baseline, so some come from ever sparser samples of all views.
    """
    centres = np.array([view.camera.centre for view in views])
    axes = np.array([view.camera.axis for view in views])
    # Turning by 60 degrees counts as much as walking past a handful of other cameras.
    spacing = np.median(nearest_of(centres, centres, min(12, len(views)))[0][:, -1])
    places = np.column_stack([centres - centres.mean(0), axes * spacing])
    asked = places[list(wanted)]
    nearest = [nearest_of(places, asked, NEARBY_VIEWS)[1]]
    nearest += [stride * nearest_of(places[::stride], asked, FARTHER_VIEWS)[1] for stride in STRIDES]
    return {
        index: [other for other in dict.fromkeys(others) if other != index and axes[index] @ axes[other] > -0.2]
        for index, others in zip(wanted, np.hstack(nearest).tolist(), strict=True)
    }


def range_from_points(camera: Camera, points: Array) -> tuple[float, float] | None:
    """A range around the points (n, 3) in view, with room for the surfaces that have no features."""
    depths = camera.project(points[camera.sees(points)])[1]
    if len(depths) < 8:
        return None
    return with_margins(*np.percentile(depths, [1, 99]).tolist())


def with_margins(near: float, far: float) -> tuple[float, float]:
    return 0.6 * near, 1.5 * far


def points_in_range(camera: Camera, depth_range: tuple[float, float]) -> Array:
    """Stand-ins (n, 3) for tie points: a lattice through the middle of the view's depth range."""
    shares = np.linspace(0.1, 0.9, 5)
    x, y, depth = np.meshgrid(shares * camera.width, shares * camera.height, np.geomspace(*depth_range, 7)[2:5])
    return camera.unproject(np.stack([x, y], -1), depth).reshape(-1, 3)


def angle_score(degrees: Array, best: float = BEST_ANGLE) -> Array:
    """Rises with the triangulation angle while depth gets sharper, and falls as patches stop looking alike."""
    rising = np.minimum(degrees / best, 1) ** 1.5
    score: Array = rising * np.exp(-0.5 * (np.maximum(degrees - best, 0) / TOO_WIDE) ** 2)
    return score


def likeness_and_angles(cameras: Sequence[Camera], points: Array) -> tuple[Array, Array]:
    """(cameras, points) each: how near a camera's scale is to the first one's, and the degrees between them."""
    rays = points - np.array([camera.centre for camera in cameras])[:, None]
    distances = length(rays) + 1e-300
    zoom = np.array([camera.focal for camera in cameras])[:, None] / distances
    alike = np.minimum(1.5 * np.minimum(zoom / zoom[0], zoom[0] / zoom), 1) ** 2
    return alike, np.degrees(np.arccos((dot(rays, rays[0]) / distances / distances[0]).clip(-1, 1)))


def choose_sources(views: Sequence[View], index: int, candidates: Sequence[int], points: Array) -> tuple[int, ...]:
    """The candidates that see the view's points (n, 3) best."""
    sample, cameras = points[:: len(points) // MOST_POINTS + 1], [views[k].camera for k in (index, *candidates)]
    alike, degrees = likeness_and_angles(cameras, sample)
    scores = (alike * angle_score(degrees) * [camera.sees(sample) for camera in cameras]).mean(1)[1:]
    ranked = np.argsort(-scores, kind="stable")[:CHOSEN_SOURCES]
    return tuple(candidates[place] for place in ranked if scores[place] > 0.02 * scores.max())


def is_wide(view: View, other: View) -> bool:
    """Whether the two see the middle of the view's depth range from two degrees apart."""
    assert view.depth_range
    return bool(length(view.camera.centre - other.camera.centre) > 0.035 * np.sqrt(np.prod(view.depth_range)))


def has_baseline(view: View, other: View) -> bool:
    """Whether the view's nearest points shift by a pixel or more between the two."""
    assert view.depth_range
    baseline = np.linalg.norm(view.camera.centre - other.camera.centre)
    return bool(baseline * view.camera.focal >= view.depth_range[0])
