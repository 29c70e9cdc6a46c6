"""A mesh's texture: each texel blends the few photos that show it best.

Before that, each photo is tinted so that it has the consensus's colours at a coarse scale. So the photos differ only
in their detail, and no seam shows where one gives way to another.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from elasticmvs.calibration.vignetting import brightness, squared_radius
from elasticmvs.geometry.arrays import Array
from elasticmvs.io.progress import Progress
from elasticmvs.meshing.atlas import BATCH, BLOCK, Layout, Texels, packed, pages_of, texels_of
from elasticmvs.meshing.charts import charts_of
from elasticmvs.meshing.consensus import candidates_of, consensus_of
from elasticmvs.meshing.mesh import Mesh, NoSurface
from elasticmvs.meshing.probes import probes_on
from elasticmvs.meshing.rays import Tracer
from elasticmvs.meshing.samples import Samples
from elasticmvs.meshing.sampling import filled, interpolated, rescaled, sample
from elasticmvs.meshing.sight import Observations, Sight, observe, sight_of, visible
from elasticmvs.meshing.views import Views, for_each
from elasticmvs.native.threads import cached
from elasticmvs.scene.photos import resized

TEXELS_PER_PIXEL = 1.2  # along a side; a chart's grid is not the photo's, and would lose detail at 1
CELL = 4  # pixels of a Sight over which tints and weights are smooth
DARK = 16  # levels that are added to both sides of a tint's ratio
LEAST_WEIGHT = 0.02  # from which a photo is read for a face
CACHE_BYTES = 256 << 20


@dataclass(frozen=True, eq=False)
class Page:
    layout: Layout
    image: Array  # (height, width, 3) uint8 BGR


class Painter:
    """Compares the photos when it is made, and then paints one page after another."""

    def __init__(self, mesh: Mesh, samples: Samples, views: Views, progress: Progress) -> None:
        self.mesh, self.views, count, tracer = mesh, views, len(views.cameras), Tracer(mesh)
        self.probes = probes = probes_on(mesh, samples, count)
        self.sight: Callable[[int], Sight]
        self.sight = cached(lambda view: sight_of(views, view, tracer), CACHE_BYTES, lambda sight: sight.nbytes)

        def observed() -> Iterator[Observations]:
            for done, seen in enumerate(for_each(self.observe, range(count)), 1):
                yield seen
                progress("Comparing the photos", done / count)

        self.consensus = consensus_of(candidates_of(observed(), len(probes.faces)), count)
        self.shown = np.flatnonzero(self.consensus.total > 0)
        if not len(self.shown):
            raise NoSurface("no photo shows its surface; was it moved or scaled?")
        self.shown_tree = KDTree(probes.positions[self.shown], balanced_tree=False)

    def observe(self, view: int) -> Observations:
        return observe(self.sight(view), self.views.full_size(view)[0], self.probes.positions, self.probes.normals)

    def nearest_shown(self, points: Array, count: int) -> Array:
        """(n, count): probes that some photo shows."""
        ranks = np.minimum(np.arange(count) + 1, len(self.shown))
        nearest: Array = self.shown[self.shown_tree.query(points, ranks, eps=1, workers=-1)[1]]
        return nearest

    def by_face(self) -> tuple[Array, Array]:
        """Each face's resolution, and a photo that is among its best."""
        probes, hidden = np.arange(len(self.probes.faces)), self.consensus.total == 0
        probes[hidden] = self.nearest_shown(self.probes.positions[hidden], 1)[:, 0]
        counts = np.bincount(self.probes.faces)
        resolution = np.bincount(self.probes.faces, self.consensus.resolution[probes]) / counts
        return resolution, self.consensus.views[probes[counts.cumsum() - 1], 0]

    def tint_and_weight(self, view: int) -> tuple[Array, Array]:
        """An image of the photo's three factors and its weight, and whether each face has a use for the photo."""
        sight, seen, consensus = self.sight(view), self.observe(view), self.consensus
        colours, trust, weights = consensus.weigh(view, seen)
        both = np.column_stack([consensus.colours.take(seen.points, axis=0), colours]) + DARK
        wanted, own = np.split(interpolated(seen.pixels, both, trust, sight.size, CELL), 2, -1)
        x, y = (np.arange(side, dtype=np.float32) for side in sight.size)
        lit = brightness(consensus.exposure.vignetting, squared_radius(x, y[:, None], *sight.size))[..., None]
        tint = wanted / own * consensus.exposure.gains[view].astype(np.float32) / lit
        weight = interpolated(seen.pixels, weights[:, None], np.ones_like(weights), sight.size, CELL)[..., 0]
        is_used = np.zeros(len(self.mesh.triangles), bool)
        is_used[self.probes.faces[seen.points[np.maximum(sample(weight, seen.pixels), weights) > LEAST_WEIGHT]]] = True
        # The floor serves the texels that all better photos miss.
        return np.dstack([tint, (np.maximum(weight - LEAST_WEIGHT, 0) + 1e-3) * sight.feather]), is_used

    def shares(self, view: int, texels: Texels, scale: float) -> list[tuple[Array, Array]]:
        """In batches: places among the texels, and the photo's BGR there times its weight, with that weight."""
        sight, (factors, is_used) = self.sight(view), self.tint_and_weight(view)
        if not len(wanted := np.flatnonzero(is_used.take(texels.faces))):
            return []
        photo = self.views.full_photo(view)
        width, height = (round(side * min(scale * TEXELS_PER_PIXEL, 1)) for side in photo.shape[1::-1])
        photo = resized(photo, max(width, sight.camera.width), max(height, sight.camera.height))
        batches = []
        for batch in np.split(wanted, range(BATCH, len(wanted), BATCH)):
            shown, pixels, _ = visible(sight, texels.positions.take(batch, axis=0))
            colours = sample(photo, rescaled(pixels, sight.size, photo.shape[1::-1]), cv2.INTER_CUBIC)
            share = sample(factors, pixels)
            for channel in range(3):
                share[:, channel] *= share[:, 3] * colours[:, channel]
            batches.append((batch[shown], share))
        return batches

    def paint(self, layout: Layout, scale: float, report: Callable[[float], None]) -> Array:
        texels = texels_of(self.mesh, layout)
        views = np.setdiff1d(self.consensus.views[np.isin(self.probes.faces, layout.faces)], [-1]).tolist()
        sums = np.zeros((len(texels.places), 4), np.float32)
        for done, batches in enumerate(for_each(lambda view: self.shares(view, texels, scale), views), 1):
            for places, share in batches:
                sums.view("V16").put(places, (sums.take(places, axis=0) + share).view("V16"))
            report(done / len(views))
        hidden = np.flatnonzero(sums[:, 3] == 0)
        for batch in np.split(hidden, range(BATCH, len(hidden), BATCH)):
            sums[batch, :3] = self.consensus.colours[self.nearest_shown(texels.positions[batch], 4)].mean(1)
            sums[batch, 3] = 1
        colours = np.rint((sums / sums[:, 3:]).clip(0, 255)).astype(np.uint8)
        colours[:, 3] = 255
        page = np.zeros((layout.height, layout.width, 4), np.uint8)
        page.view(np.uint32).put(texels.places, colours.view(np.uint32))
        return with_gaps_filled(page)


def with_gaps_filled(page: Array) -> Array:
    """BGR from BGRA. The charts' colours run on into the gaps, so that a viewer's smaller levels show no dark seams."""
    height, width = page.shape[:2]
    small = resized(page, width // BLOCK, height // BLOCK).astype(np.float32)
    around = cv2.convertScaleAbs(filled(small[..., :3] * BLOCK**2, small[..., 3] * (BLOCK**2 / 255)))
    image: Array = cv2.resize(around, (width, height))
    cv2.copyTo(cv2.cvtColor(page, cv2.COLOR_BGRA2BGR), cv2.extractChannel(page, 3), image)
    return image


def texture_of(
    mesh: Mesh, samples: Samples, views: Views, most_pages: int, progress: Progress
) -> tuple[Iterator[Page], float]:
    """The pages, each painted when it is asked for, and their resolution as a share of the photos'."""
    painter = Painter(mesh, samples, views, progress)
    resolution, best_views = painter.by_face()
    charts = charts_of(mesh, TEXELS_PER_PIXEL * resolution)
    # Charts of one photo share a page, so that few photos are read twice.
    pages, scale = pages_of(charts, best_views[np.unique(charts.of_face, return_index=True)[1]], most_pages)

    def paint(number: int) -> Page:
        layout = packed(mesh, charts, pages[number], scale)
        return Page(
            layout, painter.paint(layout, scale, lambda done: progress("Texture", (number + done) / len(pages)))
        )

    return map(paint, range(len(pages))), scale * TEXELS_PER_PIXEL
