"""The points of a lattice that lie in each facet or just outside it."""

from dataclasses import dataclass

import cv2
import numpy as np

from elasticmvs.geometry.arrays import Array

DEEP = 3  # the inset from which no window reaches the facet's edge


@dataclass(frozen=True, eq=False)
class Members:
    """One entry per point and facet, in the order of the facets."""

    labels: Array  # per facet, in the outline
    places: Array  # in the flattened lattice
    owners: Array  # facets, from 0
    insets: Array  # lattice steps from the facet's edge, up to DEEP; 0 just outside it

    @classmethod
    def of(cls, labels: Array) -> "Members":
        """`labels` (rows, columns) are 0 outside all facets."""
        index, inside = np.arange(labels.size).reshape(labels.shape), labels > 0
        places, owners, on_edge = [index[inside]], [labels[inside]], np.zeros(labels.shape, bool)
        for first, second in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
            differ = labels[first] != labels[second]
            for here, there in ((first, second), (second, first)):
                on_edge[here] |= differ
                outside = differ & inside[there]
                places.append(index[here][outside])
                owners.append(labels[there][outside])
        steps = np.minimum(cv2.distanceTransform((~on_edge).view(np.uint8), cv2.DIST_C, 3)[inside] + 1, DEEP)
        insets = np.concatenate([steps.astype(int), np.zeros(sum(map(len, places[1:])), int)])
        order = np.concatenate(owners).astype(np.uint16).argsort(kind="stable")
        return cls(
            np.arange(labels.max() + 1), np.concatenate(places)[order], np.concatenate(owners)[order], insets[order]
        )

    @property
    def deep(self) -> Array:
        deep: Array = self.insets == DEEP
        return deep

    def only(self, facets: Array) -> "Members":
        """Those of the facets that are marked."""
        kept, renumbered = facets[self.owners], np.cumsum(facets) - 1
        return Members(self.labels[facets], self.places[kept], renumbered[self.owners[kept]], self.insets[kept])

    def sums(self, values: Array) -> Array:
        """Per facet."""
        return np.bincount(self.owners, values, len(self.labels))

    def draw(self, weights: Array, count: int) -> Array:
        """(facets, count): entries at even steps of their weights. Every facet needs some weight."""
        totals = self.sums(weights)
        marks = (np.cumsum(totals) - totals)[:, None] + totals[:, None] * ((np.arange(count) + 0.5) / count)
        entries: Array = np.cumsum(weights, dtype=float).searchsorted(marks).clip(max=len(weights) - 1)
        return entries
