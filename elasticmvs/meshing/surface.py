"""From a cloud to a surface, in order."""

from elasticmvs.io.progress import Progress
from elasticmvs.meshing.mesh import Mesh, NoSurface
from elasticmvs.meshing.poisson import poisson_surface
from elasticmvs.meshing.samples import Samples
from elasticmvs.meshing.simplification import simplified
from elasticmvs.meshing.trimming import trimmed
from elasticmvs.meshing.views import Views

SAMPLES_PER_FACE = 0.8  # Poisson's mesh then has about three times the faces of the budget
SAMPLE_LIMITS = 20_000, 1_000_000  # the second bounds the memory
POINTS_PER_SAMPLE = 8


def sample_count(faces: int, points: int) -> int:
    """For a budget of `faces`, from a cloud of `points`. A finer surface than two points to a sample gives is noise."""
    return min(max(min(round(SAMPLES_PER_FACE * faces), points // 2), SAMPLE_LIMITS[0]), SAMPLE_LIMITS[1])


def surface_of(samples: Samples, views: Views | None, faces: int, depth: int | None, progress: Progress) -> Mesh:
    """Raises NoSurface if nothing is left. `depth` is that of Poisson's octree."""
    mesh = poisson_surface(samples, depth)
    progress("Surface", 0.6)
    if len(mesh.triangles):
        mesh = trimmed(mesh, samples, views, lambda done: progress("Surface", 0.65 + 0.15 * done))
    if not len((mesh := simplified(mesh, faces)).triangles):
        raise NoSurface("the points support no surface")
    progress("Surface", 1)
    return mesh
