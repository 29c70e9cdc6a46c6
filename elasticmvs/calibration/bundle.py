"""One view's share of a bundle adjustment. Each point stays on the ray of the view that it belongs to."""

from collections.abc import Sequence

import numpy as np

from elasticmvs.calibration.tracks import Tracks
from elasticmvs.geometry.arrays import Array, dot
from elasticmvs.geometry.camera import Camera

OUTLIER = 2.0  # standard deviations at which a sighting has half its weight


def cross_matrices(vectors: Array) -> Array:
    """(..., 3, 3): multiplied by u, each gives u x vector."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    zero = np.zeros_like(x)
    return np.stack([zero, z, -y, -z, zero, x, y, -x, zero], -1).reshape(*x.shape, 3, 3)


class Bundle:
    """One view's tracks under trial poses."""

    def __init__(self, camera: Camera, sources: Sequence[Camera], tracks: Tracks) -> None:
        x, y, xx, xy, yy = np.moveaxis(tracks.observations.astype(float), -1, 0)
        self.seen = np.stack([x, y], -1)
        first = np.sqrt(xx)
        mixed = xy / (first + 1e-30)
        self.whiten = np.stack([first, mixed, 0 * first, np.sqrt(np.abs(yy - mixed**2))], -1).reshape(*x.shape, 2, 2)
        self.rays = np.column_stack([tracks.points[:, :2], np.ones(len(x))]) @ np.linalg.inv(camera.intrinsics).T
        self.rotations = np.stack([other.cam_from_world[:3, :3] @ camera.world_from_cam[:3, :3] for other in sources])
        self.shifts = np.stack([other.cam_from_world[:3, :3] @ (camera.centre - other.centre) for other in sources])
        self.intrinsics = np.stack([other.intrinsics for other in sources])
        self.turned = (self.rays @ self.rotations.reshape(-1, 3).T).reshape(*x.shape, 3)
        self.w = tracks.points[:, 2].astype(float)

    def linearise(self) -> tuple[Array, Array, Array]:
        """Whitened residuals (n, s, 2), their slopes (n, s, 2, 3) in the points there, and those points (n, s, 3)."""
        there = self.turned + self.w[:, None, None] * self.shifts
        depth = np.maximum(there[..., 2:], 1e-3)
        pixels = (there.swapaxes(0, 1) @ self.intrinsics[:, :2].swapaxes(1, 2)).swapaxes(0, 1) / depth
        slopes = (self.intrinsics[:, :2] - pixels[..., None] * [0, 0, 1]) / depth[..., None]
        return dot(self.whiten, (pixels - self.seen)[:, :, None]), self.whiten @ slopes, there

    def equations(self) -> tuple[Array, Array]:
        """The matrix and the gradient of the normal equations, over the view's pose and then its sources'."""
        for step in range(3):
            residuals, slopes, there = self.linearise()
            weights = 1 / np.sqrt(1 + dot(residuals, residuals)[..., None] / OUTLIER**2)
            residuals, slopes = residuals * weights, slopes * weights[..., None]
            along = np.einsum("nsij,sj->nsi", slopes, self.shifts)
            curvature = (along**2).sum((1, 2)) + 1e-3 / self.w**2
            if step < 2:
                self.w = np.maximum(self.w - (along * residuals).sum((1, 2)) / curvature, 0.5 * self.w)

        count, sources = residuals.shape[:2]
        back, w = -slopes @ self.rotations, self.w[:, None, None, None]
        jacobian = np.zeros((count, sources, 2, sources + 1, 6))
        jacobian[..., 0, :] = np.concatenate([back @ cross_matrices(self.rays)[:, None], back * w], -1)
        theirs = np.concatenate([slopes @ cross_matrices(there), slopes * w], -1)
        for source in range(sources):
            jacobian[:, source, :, source + 1] = theirs[:, source]
        # Each point's depth is eliminated by taking out what a move along its ray explains.
        jacobian = jacobian.reshape(count, 2 * sources, 6 * (sources + 1))
        along = along.reshape(count, 2 * sources, 1) / np.sqrt(curvature)[:, None, None]
        flat, explained = jacobian.reshape(-1, jacobian.shape[-1]), (along * jacobian).sum(1)
        gradient = flat.T @ residuals.ravel() - explained.T @ (along.reshape(residuals.shape) * residuals).sum((1, 2))
        return flat.T @ flat - explained.T @ explained, gradient
