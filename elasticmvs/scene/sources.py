"""Working out depth ranges and source views from the photos and poses."""

from collections.abc import Sequence

import numpy as np

from elasticmvs.arrays import Array
from elasticmvs.scene.camera import Camera
from elasticmvs.scene.view import View

NEARBY_VIEWS = 96
CHOSEN_SOURCES = 16
MOST_POINTS = 256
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
    """For each wanted view, others that stand near it and look roughly its way, nearest first."""
    centres = np.array([view.camera.centre for view in views])
    axes = np.array([view.camera.axis for view in views])
    # Turning by 60 degrees counts as much as walking past a handful of other cameras.
    spacing = np.median(nearest_of(centres, centres, 6)[0][:, -1])
    places = np.column_stack([centres - centres.mean(0), axes * spacing])
    nearest = nearest_of(places, places[list(wanted)], NEARBY_VIEWS)[1]
    return {
        index: [int(other) for other in others if other != index and axes[index] @ axes[other] > -0.2]
        for index, others in zip(wanted, nearest, strict=True)
    }


def range_from_points(camera: Camera, points: Array) -> tuple[float, float] | None:
    """A range around the points (n, 3) in view, with room for the surfaces that have no features."""
    depths = camera.project(points[camera.sees(points)])[1]
    if len(depths) < 8:
        return None
    near, far = np.percentile(depths, [1, 99])
    return 0.6 * float(near), 1.5 * float(far)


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


def source_score(camera: Camera, other: Camera, points: Array) -> float:
    own_rays, other_rays = points - camera.centre, points - other.centre
    own_distance, other_distance = np.linalg.norm(own_rays, axis=1), np.linalg.norm(other_rays, axis=1)
    cosine = (own_rays * other_rays).sum(1) / np.maximum(own_distance * other_distance, 1e-300)
    zoom = (other.focal * own_distance) / np.maximum(camera.focal * other_distance, 1e-300)
    alike = np.minimum(1.5 * np.minimum(zoom, 1 / zoom), 1) ** 2
    return float(np.mean(other.sees(points) * alike * angle_score(np.degrees(np.arccos(cosine.clip(-1, 1))))))


def choose_sources(views: Sequence[View], index: int, candidates: Sequence[int], points: Array) -> tuple[int, ...]:
    """The candidates that see the view's points (n, 3) best."""
    sample = points[:: len(points) // MOST_POINTS + 1]
    scores = {other: source_score(views[index].camera, views[other].camera, sample) for other in candidates}
    ranked = sorted(scores, key=lambda other: -scores[other])[:CHOSEN_SOURCES]
    return tuple(other for other in ranked if scores[other] > 0.02 * scores[ranked[0]])


def has_baseline(view: View, other: View) -> bool:
    """Whether the view's nearest points shift by a pixel or more between the two."""
    assert view.depth_range
    baseline = np.linalg.norm(view.camera.centre - other.camera.centre)
    return bool(baseline * view.camera.focal >= view.depth_range[0])
