// Red-black PatchMatch propagation, as in ACMM. A node reads only nodes of the other colour, so their order is free.
// It keeps the hypothesis of least energy:
//
//   energy     = (cost + kCostFloor) (1 + prior + smoothness)
//   prior      = kPriorWeight advantage min(|w - w_prior| / (tolerance w_prior), 1)
//   smoothness = Matching::smoothness times the mean over the four adjacent nodes q of affinity_q min(d_q / 2, 1)
//
// cost is that of cost.h, d is a distance between planes in cells, and the affinity falls with the distance in colour
// and in embedding. The advantage is the prior's learned probability less that of the node's own plane.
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
constexpr float kPriorWeight = 100.f;              // share of the energy added far off a prior of probability 1
constexpr float kPrecisionGain = 0.5f;             // on a node's probability, per c_pho above kGoodMatch
constexpr float kPlainGrey = 5.f;  // grey levels of standard deviation under which a window may be plain
constexpr int kFinalists = 2;      // hypotheses that may be evaluated in all sources, beside the node's own

// How much more probable the prior is than the node's own plane. Where both are right, a good match is the more
// precise and a poor one the less.
ELASTICMVS_INLINE float prior_advantage(const SweepJob& job, int i, int j) {
  const Node& node = at(job.nodes, i, j);
  const float precision = 1.f + kPrecisionGain * (share_of(node.photometric) - kGoodMatch);
  return at(job.priors, i, j).probability - share_of(node.probability) * precision;
}

// The prior and smoothness terms of the energy.
struct Regulariser {
  float w[4], weight[4];
  float prior_w = 1.f, prior_scale = 0.f, prior_weight = 0.f;

  ELASTICMVS_INLINE Regulariser(const SweepJob& job, const Site& site) {
    if (job.priors.data) {
      const PlanePrior& prior = at(job.priors, site.i, site.j);
      prior_w = prior.plane.w, prior_scale = 1.f / (job.frame.tolerance * prior_w);
      prior_weight = kPriorWeight * prior_advantage(job, site.i, site.j);
    }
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

  // The factor on the cost.
  template <class T>
  ELASTICMVS_INLINE T factor(T plane_w, const Site& site) const {
    T total = lesser(magnitude(plane_w - prior_w) * prior_scale, T(1.f)) * prior_weight + 1.f;
    for (int k = 0; k < 4; ++k)
      total = total + lesser(magnitude(plane_w - w[k]) * (0.5f * site.cells_per_w), T(1.f)) * weight[k];
    return total;
  }
};

// Challengers are tried in two sources: the best for the node's own plane, and one of the two first. Those that do well
// there are evaluated in all. `evaluated[0]` holds the node's own, and the winner's place is returned.
ELASTICMVS_INLINE int choose(ViewCosts* evaluated, const Hypotheses& hypotheses, int first_perturbed,
                             const Window& window, const SweepJob& job, const Site& site, Random& random) {
  const Frame& frame = job.frame;
  const Regulariser regulariser(job, site);
  const int sources = frame.sources.count;
  int first_source = 0;
  for (int s = 1; s < sources; ++s)
    first_source = evaluated[0].cost[s] < evaluated[0].cost[first_source] ? s : first_source;
  const int second_source = first_source < 2 ? (1 - first_source) % sources : random.unit() < 0.5f;

  float factors[kHypothesisRoom], hopes[kHypothesisRoom], ranks[kHypothesisRoom];
  ELASTICMVS_ROLLED
  for (int first = 1; first < hypotheses.count; first += kLanes) {
    const int count = lesser(kLanes, hypotheses.count - first);
    Lanes planes[4];
    load_records([&](int k) { return &hypotheses.planes[first + lesser(k, count - 1)].w; }, planes, count);
    const Lanes a = costs_in_source(window, frame, job.matching, first_source, planes, count);
    const Lanes b = costs_in_source(window, frame, job.matching, second_source, planes, count);
    const Lanes factor = regulariser.factor(planes[0], site) +
                         if_less(lane_numbers(), float(first_perturbed - first), 0.f, kPerturbationMargin);
    const Lanes hope = (lesser(a, b) + kCostFloor) * factor;
    store(factors + first, factor), store(hopes + first, hope);
    store(ranks + first, mul_add(magnitude(a - b) * 0.3f, factor, hope));
  }

  int best = 0;
  float best_energy = (evaluated[0].total + kCostFloor) * regulariser.factor(evaluated[0].plane.w, site);
  ELASTICMVS_ROLLED
  for (int finalist = 0; finalist < kFinalists; ++finalist) {
    int next = 0;
    ranks[0] = INFINITY;
    for (int k = 1; k < hypotheses.count; ++k) next = (hopes[k] < best_energy) & (ranks[k] < ranks[next]) ? k : next;
    if (!next) break;
    evaluate_hypothesis(evaluated[1 - best], window, frame, job.matching, hypotheses.planes[next]);
    const float energy = (evaluated[1 - best].total + kCostFloor) * factors[next];
    if (energy < best_energy) best = 1 - best, best_energy = energy;
    hopes[next] = INFINITY;
  }
  return best;
}

// c = c_pho c_geo c_smo of a node's new plane. The adjacent nodes are of the other colour, and so are at rest.
ELASTICMVS_INLINE float confidence_of(const SweepJob& job, const Site& site, const ViewCosts& views,
                                      float photometric) {
  const Frame& frame = job.frame;
  const Vec3 normal = normal_of(views.plane, frame.camera, site.x, site.y);
  const auto cosine_to = [&](int di, int dj) {
    const int i = clamp(site.i + di, 0, job.nodes.width - 1), j = clamp(site.j + dj, 0, job.nodes.height - 1);
    return dot(normal, normal_of(at(job.nodes, i, j).plane, frame.camera, float(i) * job.nodes.step,
                                 float(j) * job.nodes.step));
  };
  const Smallest<2> errors(kUnseenError, views.error, frame.sources.count);
  const float sigma = job.matching.reprojection_sigma * frame.texels.step;
  return photometric * geometric_confidence(frame.sources, errors.values[0], errors.values[1], sigma) *
         smoothness_confidence<float>(cosine_to, job.matching.normal_sigma);
}

// A node that takes an adjacent node's plane takes its probability too.
ELASTICMVS_INLINE const Node& holder_of(const SweepJob& job, const Site& site, Plane plane) {
  const Node* holder = &at(job.nodes, site.i, site.j);
  float least = fabsf(holder->plane.w - plane.w);
  for (int k = 0; k < 4 && least > 0; ++k) {
    const int sign = k & 1 ? -1 : 1, i = site.i + (k & 2 ? 0 : sign), j = site.j + (k & 2 ? sign : 0);
    if (!contains(job.nodes, i, j)) continue;
    const float gap = fabsf(at(job.nodes, i, j).plane.w - plane.w);
    if (gap < least) least = gap, holder = &at(job.nodes, i, j);
  }
  return *holder;
}

// At full size, a window that is faint and has not matched spreads over the pixel's part. A coarser one is wide
// already.
ELASTICMVS_INLINE bool is_plain(const SweepJob& job, const Node& node, const Window& window) {
  return job.frame.embedding.data && job.frame.texels.step == 1.f && !job.edges_only &&
         share_of(node.photometric) < kPoorMatch && window.variance < square(kPlainGrey * kTexelsPerGrey);
}

// With a prior, only the nodes that it has an advantage over take part. Without, those that rest on one stay.
ELASTICMVS_INLINE bool is_settled(const SweepJob& job, int i, int j) {
  const Node& node = at(job.nodes, i, j);
  return job.priors.data ? prior_advantage(job, i, j) <= 0 : node.prior > 0;
}

// Where the colour does not change, a pixel's window is that of the nodes beside it, and can add nothing.
ELASTICMVS_INLINE float contrast_around(const Frame& frame, float x, float y) {
  const float reach = 2.f * frame.colours.step;
  const auto across = [&](float dx, float dy) {
    return colour_distance(nearest(frame.colours, x - dx, y - dy), nearest(frame.colours, x + dx, y + dy));
  };
  return greater(across(reach, 0.f), across(0.f, reach));
}

ELASTICMVS_FUNCTION void run(const SweepJob& job, int half_i, int j) {
  const int i = 2 * half_i + ((j + job.parity) & 1);
  if (i >= job.nodes.width) return;
  const Frame& frame = job.frame;
  const Matching& matching = job.matching;
  const float x = float(i) * job.nodes.step, y = float(j) * job.nodes.step;
  Node& node = at(job.nodes, i, j);
  const bool masked = is_masked(nearest(frame.colours, x, y));
  if (masked) node = {node.plane};
  if (masked || is_settled(job, i, j)) {
    if (job.measurements.data) at(job.measurements, i, j) = {x, y, node.plane.w, 0.f};
    return;
  }
  if (job.edges_only && contrast_around(frame, x, y) < kEdgeContrast) return;
  const Site site{i,
                  j,
                  x,
                  y,
                  typical_parallax(frame, x, y, node.plane.w) * frame.texels.per_step,
                  3.f * frame.texels.step,
                  appearance_at(frame, x, y),
                  share_of(node.photometric) > job.sure_from};
  Random random(job.seed, i, j);

  Hypotheses hypotheses;
  hypotheses.planes[0] = node.plane, hypotheses.count = 1;
  propagate(hypotheses, job, site, random);
  if (job.edges_only && hypotheses.count == 1) return;

  Window window;
  reference_window(window, frame, matching, x, y, node.plane.w);
  if (is_plain(job, node, window)) reference_window(window, frame, matching, x, y, node.plane.w, kPartDilation);
  ViewCosts evaluated[2];
  evaluate_hypothesis(evaluated[0], window, frame, matching, node.plane);
  const int first_perturbed = hypotheses.count;
  for (int k = 0; k < matching.perturbed && !site.confident && evaluated[0].total >= kConvergedCost; ++k)
    hypotheses.add(perturb(node.plane, k, job, random), site, job);
  const int best = hypotheses.count > 1 ? choose(evaluated, hypotheses, first_perturbed, window, job, site, random) : 0;
  const Measurement measured = measure(evaluated[best], window, frame, kMaxStep / site.cells_per_w);
  const Plane chosen = evaluated[best].plane;
  const float photometric =
      photometric_confidence(evaluated[best], window, frame, measured.information, site.cells_per_w);
  Node updated = node.probability && !job.priors.data ? holder_of(job, site, chosen) : node;
  if (job.priors.data && fabsf(chosen.w / at(job.priors, i, j).plane.w - 1.f) < frame.tolerance) {
    if (fabsf(node.plane.w - chosen.w) > frame.tolerance * chosen.w) updated.probability = 1;
    updated.prior = byte_of(at(job.priors, i, j).probability);
  }
  updated.plane = chosen, updated.photometric = byte_of(photometric);
  if (!job.edges_only) updated.confidence = byte_of(confidence_of(job, site, evaluated[best], photometric));
  node = updated;
  if (job.measurements.data) at(job.measurements, i, j) = measured;
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
