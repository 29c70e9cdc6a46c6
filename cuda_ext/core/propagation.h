// Red-black PatchMatch propagation, as in ACMM. A node reads only nodes of the other colour, so their order is free.
// It keeps the hypothesis of least energy:
//
//   energy     = (cost + kCostFloor) (1 + prior + smoothness)
//   prior      = kPriorWeight strength min(d_prior / kPriorTruncation, 1)
//   smoothness = Matching::smoothness times the mean over the four adjacent nodes q of affinity_q min(d_q / 2, 1)
//
// cost is that of cost.h, d is a distance between planes in cells, and the affinity falls with the distance in colour
// and in embedding. The terms multiply the cost, so a close match outweighs them.
#pragma once

#include "confidence.h"
#include "cost.h"
#include "hypotheses.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kMaxStep = 0.7f;             // cells; the image gradients hold no farther
constexpr float kConvergedCost = 0.01f;      // 1 - NCC; a plane of lower cost is not perturbed
constexpr float kPerturbationMargin = 0.1f;  // share of the energy that a random plane must win by, or noise would win
constexpr float kCostFloor = 0.05f;          // 1 - NCC; lets the regulariser act where the cost is 0
constexpr float kEdgeContrast = 12.f;        // colour levels across a pixel that make an edge
constexpr float kNeighbourColourSigma = 30.f;      // colour levels, summed over the channels
constexpr float kNeighbourEmbeddingFalloff = 3.f;  // per squared embedding distance
constexpr float kPriorWeight = 0.7f;               // share of the energy added far off a prior of full strength
constexpr float kPriorTruncation = 1.5f;           // cells off the prior at which that share is reached

// Inherited matches. Texture too faint for full size shows at a coarser level, whose window is wider. If that window
// lay within one part, the node keeps its c_pho, as best_photometric, for as long as it keeps its plane.
constexpr float kInheritedShare = 0.97f;     // share kept through a sweep
constexpr float kMaxAboveNeighbours = 1.1f;  // ratio to the mean of the nodes around
constexpr float kMovedFalloff = 0.5f;        // per squared cell that the plane moves
constexpr float kPlainGrey = 3.f;            // grey levels of standard deviation; a more textured window inherits less
constexpr float kMismatchPlainGrey = 15.f;   // grey levels added to that at a scale_mismatch of 1
constexpr float kWindowRadius = 6.f;         // cells
constexpr float kSamePart = 0.1f;            // squared embedding distance within that radius that costs nothing
constexpr float kOtherPartFalloff = 5.f;     // per squared embedding distance beyond that
constexpr float kNoiseOffCentre = 2.f;       // squared cells; noise alone puts a window's texture so far to one side
constexpr float kSidewaysFalloff = 0.2f;     // per squared cell beyond that

// The prior and smoothness terms of the energy.
struct Regulariser {
  float w[4], weight[4];
  PlanePrior prior;

  ELASTICMVS_INLINE Regulariser(const SweepJob& job, const Site& site)
      : prior(job.priors.data ? at(job.priors, site.i, site.j) : PlanePrior{}) {
    for (int k = 0; k < 4; ++k) {
      const int sign = k & 1 ? -1 : 1, di = k & 2 ? 0 : sign, dj = k & 2 ? sign : 0;
      w[k] = weight[k] = 0;
      if (!contains(job.nodes, site.i + di, site.j + dj)) continue;
      const float dx = float(di) * job.nodes.step, dy = float(dj) * job.nodes.step;
      const Appearance appearance = appearance_at(job.frame, site.x + dx, site.y + dy);
      float dissimilarity = colour_distance(site.appearance.colour, appearance.colour) * (1.f / kNeighbourColourSigma);
      if (job.frame.embedding.data)
        dissimilarity +=
            embedding_distance(site.appearance.embedding, appearance.embedding) * kNeighbourEmbeddingFalloff;
      w[k] = moved(at(job.nodes, site.i + di, site.j + dj).plane, -dx, -dy).w;
      weight[k] = 0.25f * job.matching.smoothness * falloff(dissimilarity);
    }
  }

  ELASTICMVS_INLINE float penalty(Plane plane, const Site& site) const {
    float total =
        kPriorWeight * prior.strength * lesser(separation(plane, prior.plane, site) * (1.f / kPriorTruncation), 1.f);
    for (int k = 0; k < 4; ++k) total += weight[k] * lesser(0.5f * fabsf(plane.w - w[k]) * site.cells_per_w, 1.f);
    return total;
  }
};

// Chance matches are isolated, so this mean caps what is inherited. The distance is odd: the other colour's nodes.
ELASTICMVS_INLINE float best_photometric_around(const Map<Node>& nodes, const Site& site) {
  constexpr int kDistance = 5;
  float total = 0, count = 1e-6f;
  for (int side = 0; side < 4; ++side) {
    const int offset = side & 1 ? kDistance : -kDistance;
    const int i = site.i + (side & 2 ? 0 : offset), j = site.j + (side & 2 ? offset : 0);
    if (contains(nodes, i, j)) total += best_photometric_of(at(nodes, i, j)), count += 1.f;
  }
  return total / count;
}

ELASTICMVS_INLINE float beyond(float value, float allowed) { return greater(value - allowed, 0.f); }

// What a node keeps of its earlier matches on the plane `now`.
ELASTICMVS_INLINE float inherited_photometric(const SweepJob& job, const Site& site, const Window& window, Plane now) {
  const Node& before = at(job.nodes, site.i, site.j);
  const float texture =
      window.variance * square(kGreyPerTexel / (kPlainGrey + kMismatchPlainGrey * window.scale_mismatch));
  return lesser(best_photometric_of(before), kMaxAboveNeighbours * best_photometric_around(job.nodes, site)) *
         kInheritedShare * falloff(beyond(texture, 1.f) + square(separation(now, before.plane, site)) * kMovedFalloff);
}

// A node's best_photometric after a sweep gave it the plane `now`, of c_pho `photometric`.
ELASTICMVS_INLINE float best_photometric(const SweepJob& job, const Site& site, const Window& window, Plane now,
                                         float photometric) {
  const Frame& frame = job.frame;
  if (!frame.embedding.data) return 0.f;
  if (frame.sources.nodes[0].data) photometric = greater(photometric, inherited_photometric(job, site, window, now));
  const float spread = embedding_spread(frame.embedding, site.x, site.y, kWindowRadius * frame.texels.step);
  return photometric * falloff(beyond(spread, kSamePart) * kOtherPartFalloff +
                               beyond(off_centre(window, frame), kNoiseOffCentre) * kSidewaysFalloff);
}

// Where the colour does not change, a pixel's window is that of the nodes beside it, and can add nothing.
ELASTICMVS_INLINE float contrast_around(const Frame& frame, const Site& site) {
  const float reach = 2.f * frame.colours.step;
  const auto across = [&](float dx, float dy) {
    return colour_distance(nearest(frame.colours, site.x - dx, site.y - dy),
                           nearest(frame.colours, site.x + dx, site.y + dy));
  };
  return greater(across(reach, 0.f), across(0.f, reach));
}

ELASTICMVS_FUNCTION void run(const SweepJob& job, int half_i, int j) {
  const int i = 2 * half_i + ((j + job.parity) & 1);
  if (i >= job.nodes.width) return;
  const Frame& frame = job.frame;
  const Matching& matching = job.matching;
  const float x = float(i) * job.nodes.step, y = float(j) * job.nodes.step;
  const float cells_per_w = typical_parallax(frame, x, y, at(job.nodes, i, j).plane.w) * frame.texels.per_step;
  Node& node = at(job.nodes, i, j);
  const Site site{i,
                  j,
                  x,
                  y,
                  cells_per_w,
                  3.f * frame.texels.step,
                  appearance_at(frame, x, y),
                  photometric_of(node) > job.sure_from};
  if (is_masked(site.appearance.colour)) {
    node.photometric = node.best_photometric = 0;
    if (job.measurements.data) at(job.measurements, i, j) = {x, y, node.plane.w, 0.f};
    return;
  }
  if (job.edges_only && contrast_around(frame, site) < kEdgeContrast) return;
  Random random(job.seed, i, j);

  Hypotheses hypotheses;
  hypotheses.planes[0] = node.plane, hypotheses.count = 1;
  propagate(hypotheses, job, site, random);
  if (job.edges_only && hypotheses.count == 1) return;

  Window window;
  reference_window(window, frame, matching, x, y, node.plane.w);
  const Regulariser regulariser(job, site);
  ViewCosts evaluated[2];
  int best = 0;
  float best_energy = INFINITY;
  for (int k = 0; k < hypotheses.count + matching.perturbed; ++k) {
    const bool propagated = k < hypotheses.count;
    if (!propagated && (site.confident || evaluated[best].total < kConvergedCost)) break;
    const Plane plane =
        propagated ? hypotheses.planes[k] : perturb(evaluated[best].plane, k - hypotheses.count, job, random);
    const float factor = 1.f + regulariser.penalty(plane, site) + (propagated ? 0.f : kPerturbationMargin);
    const float limit = best_energy / factor - kCostFloor;
    if (k > 0 && (limit <= 0 || !is_allowed(plane, frame))) continue;
    if (evaluate_hypothesis(evaluated[1 - best], window, frame, matching, plane, limit, propagated ? 3 : 2) || k == 0)
      best = 1 - best, best_energy = (evaluated[best].total + kCostFloor) * factor;
  }
  const Measurement measured = measure(evaluated[best], window, frame, kMaxStep / site.cells_per_w);
  const Plane chosen = evaluated[best].plane;
  const float photometric =
      photometric_confidence(evaluated[best], window, frame, measured.information, site.cells_per_w);
  node = node_of(chosen, photometric, best_photometric(job, site, window, chosen, photometric));
  if (job.measurements.data) at(job.measurements, i, j) = measured;
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
