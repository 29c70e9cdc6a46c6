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

// The planar prior at the sites.
struct SitePriors {
  Planes plane{1.f, 0.f, 0.f};
  Lanes probability = 0.f;
  // How much more probable it is than the node's own plane. Where both are right, a good match is the more precise
  // and a poor one the less.
  Lanes advantage = 0.f;

  ELASTICMVS_INLINE SitePriors(const SweepJob& job, const Sites& sites, Words cells) {
    if (!job.priors.data) return;
    Lanes fields[4];
    gather_records(job.priors.data, cells, fields);
    const Lanes precision = mul_add(share_in<0>(sites.nodes.shares) - kGoodMatch, kPrecisionGain, 1.f);
    plane = {fields[0], fields[1], fields[2]}, probability = fields[3];
    advantage = probability - share_in<2>(sites.nodes.shares) * precision;
  }
};

// The four nodes beside each site. They are of the other colour, and so are at rest.
struct Adjacent {
  SpanNodes nodes[4];
  Lanes is_inside[4];

  ELASTICMVS_INLINE Adjacent(const SweepJob& job, const Sites& sites) {
    for (int side = 0; side < 4; ++side) {
      const Offsets other(job.nodes, sites, float(step_to(side, 0)), float(step_to(side, 1)));
      nodes[side] = SpanNodes(job.nodes, other.i, other.j), is_inside[side] = other.is_inside;
    }
  }
};

// The prior and smoothness terms of the energy.
struct Regulariser {
  Lanes w[4], weight[4], per_w, prior_w, prior_scale, prior_weight;

  ELASTICMVS_INLINE Regulariser(const SweepJob& job, const Sites& sites, const Adjacent& adjacent,
                                const SitePriors& priors)
      : per_w(sites.cells_per_w * 0.5f),
        prior_w(priors.plane.w),
        prior_scale(Lanes(1.f / job.frame.tolerance) / prior_w),
        prior_weight(priors.advantage * kPriorWeight) {
    for (int side = 0; side < 4; ++side) {
      const SpanNodes& other = adjacent.nodes[side];
      const Lanes dissimilarity = sites.appearances.distance(Appearances(job.frame, other.x, other.y),
                                                             1.f / kNeighbourColourSigma, kNeighbourEmbeddingFalloff);
      w[side] = other.planes_at(sites.nodes.x, sites.nodes.y).w;
      weight[side] = adjacent.is_inside[side] * falloff(dissimilarity) * (0.25f * job.matching.smoothness);
    }
  }

  // The factor on the cost.
  ELASTICMVS_INLINE Lanes factor(Lanes plane_w) const {
    Lanes total = mul_add(lesser(magnitude(plane_w - prior_w) * prior_scale, Lanes(1.f)), prior_weight, 1.f);
    for (int side = 0; side < 4; ++side)
      total = mul_add(lesser(magnitude(plane_w - w[side]) * per_w, Lanes(1.f)), weight[side], total);
    return total;
  }
};

ELASTICMVS_INLINE void replace_where(Lanes wins, ViewCosts& best, const ViewCosts& other, int sources) {
  const auto take = [&](Lanes& own, Lanes theirs) { own = where(wins, theirs, own); };
  ELASTICMVS_ROLLED
  for (int s = 0; s < sources; ++s) {
    Match& own = best.in[s];
    const Match& theirs = other.in[s];
    take(own.cost, theirs.cost), take(own.photometric, theirs.photometric), take(own.correlation, theirs.correlation);
    take(own.drift, theirs.drift), take(own.error, theirs.error);
    take(own.direction.x, theirs.direction.x), take(own.direction.y, theirs.direction.y);
  }
  best.plane = where(wins, other.plane, best.plane), take(best.total, other.total);
}

// Challengers are tried in two sources: the best for the node's own plane, and one of the two first. Those that do well
// there are evaluated in all. `best` starts as the node's own.
ELASTICMVS_INLINE void choose(ViewCosts& best, const Hypotheses& hypotheses, int first_perturbed,
                              const Windows& windows, const Regulariser& regulariser, const SweepJob& job, Lanes coin) {
  const Frame& frame = job.frame;
  const int sources = frame.sources.count;
  Lanes first_source = 0.f, least = best.in[0].cost;
  for (int s = 1; s < sources; ++s)
    first_source = if_less(best.in[s].cost, least, float(s), first_source), least = lesser(best.in[s].cost, least);
  const Lanes second_source =
      lesser(if_less(first_source, 2.f, Lanes(1.f) - first_source, coin), Lanes(float(sources - 1)));
  const Words screens[2] = {truncate(first_source), truncate(second_source)};

  Lanes factors[kHypothesisRoom], hopes[kHypothesisRoom], ranks[kHypothesisRoom], in_first = 0.f;
  match_each<false>(
      2 * (hypotheses.count - 1), windows, frame, job.matching,
      [&](int n) {
        return Attempt<LaneSources>{
            {frame.sources, screens[n & 1]}, hypotheses.planes[1 + n / 2], hypotheses.is_held[1 + n / 2]};
      },
      [&](int n, const Match& match) {
        const Lanes cost = lesser(match.cost, Lanes(kMaxViewCost));
        if (!(n & 1)) return void(in_first = cost);
        const int k = 1 + n / 2;
        factors[k] = regulariser.factor(hypotheses.planes[k].w) + (k < first_perturbed ? 0.f : kPerturbationMargin);
        hopes[k] = where(hypotheses.is_held[k], (lesser(in_first, cost) + kCostFloor) * factors[k], INFINITY);
        ranks[k] = mul_add(magnitude(in_first - cost) * 0.3f, factors[k], hopes[k]);
      });

  Lanes best_energy = (best.total + kCostFloor) * regulariser.factor(best.plane.w);
  ELASTICMVS_ROLLED
  for (int finalist = 0; finalist < kFinalists; ++finalist) {
    Lanes next = 0.f, rank = INFINITY, factor = 1.f;
    Planes plane = best.plane;
    for (int k = 1; k < hypotheses.count; ++k) {
      const Lanes leads = if_less(hopes[k], best_energy, is_less(ranks[k], rank), 0.f);
      next = where(leads, float(k), next), rank = where(leads, ranks[k], rank);
      factor = where(leads, factors[k], factor), plane = where(leads, hypotheses.planes[k], plane);
    }
    if (!positive_lanes(next)) break;
    ViewCosts challenger;
    evaluate_hypothesis(challenger, windows, frame, job.matching, plane, next);
    const Lanes energy = where(next, (challenger.total + kCostFloor) * factor, INFINITY);
    replace_where(is_less(energy, best_energy), best, challenger, sources);
    best_energy = lesser(energy, best_energy);
    for (int k = 1; k < hypotheses.count; ++k) hopes[k] = if_less(magnitude(next - float(k)), 0.5f, INFINITY, hopes[k]);
  }
}

// c_geo c_smo of the nodes' new planes.
ELASTICMVS_INLINE Lanes consistency_of(const SweepJob& job, SpanNodes nodes, const Adjacent& adjacent,
                                       const ViewCosts& views) {
  const Frame& frame = job.frame;
  LeastTwo errors(kUnseenError);
  for (int s = 0; s < frame.sources.count; ++s) errors.add(views.in[s].error);
  nodes.w = views.plane.w, nodes.slope_x = views.plane.slope_x, nodes.slope_y = views.plane.slope_y;
  const auto beside = [&](int side) { return adjacent.nodes[side]; };
  return geometric_confidence(frame.sources, errors, job.matching.reprojection_sigma * frame.texels.step) *
         smoothness_confidence(SpanNormals(nodes, frame.camera), beside, frame.camera, job.matching.normal_sigma);
}

// The shares of the node whose w is nearest: one that takes an adjacent node's plane takes its probability too.
ELASTICMVS_INLINE Lanes shares_of_holder(const SpanNodes& own, const Adjacent& adjacent, Lanes w) {
  Lanes least = magnitude(own.w - w), shares = own.shares;
  for (const SpanNodes& other : adjacent.nodes) {
    const Lanes gap = magnitude(other.w - w);
    shares = if_less(gap, least, other.shares, shares), least = lesser(gap, least);
  }
  return shares;
}

// Where the colour does not change, a pixel's window is that of the nodes beside it, and can add nothing.
ELASTICMVS_INLINE Lanes contrast_around(const Map<const Colour>& colours, const SpanNodes& nodes) {
  const auto colour = [&](float dx, float dy) {
    return gather_words(colours.data, nearest_cells(colours, nodes.x + dx, nodes.y + dy));
  };
  const float reach = 2.f * colours.step;
  return greater(sum_of_byte_gaps(colour(-reach, 0.f), colour(reach, 0.f)),
                 sum_of_byte_gaps(colour(0.f, -reach), colour(0.f, reach)));
}

ELASTICMVS_INLINE void update(const SweepJob& job, const Sites& sites, Words cells, const SitePriors& priors,
                              Lanes wanted) {
  const Frame& frame = job.frame;
  const Matching& matching = job.matching;
  const SpanNodes& own = sites.nodes;
  const Lanes searching = if_less(job.sure_from, share_in<0>(own.shares), 0.f, wanted);
  LaneRandom random(job.seed, sites.i, int(lane(sites.j, 0)));
  const Lanes coin = random.below(2);
  Hypotheses hypotheses(sites);
  if (job.priors.data) hypotheses.add(priors.plane, wanted, sites, frame);
  propagate(hypotheses, job, sites, wanted, searching, random);
  if (job.edges_only) wanted = hypotheses.has_any;
  if (!positive_lanes(wanted)) return;

  Windows windows(frame, matching, own);
  windows.take(frame, matching.colour_sigma, wanted);
  // At full size, a window that is faint and has not matched spreads over the pixel's part. A coarser one is wide.
  if (frame.embedding.data && frame.texels.step == 1.f && !job.edges_only) {
    const Lanes is_faint = if_less(windows.variance, square(kPlainGrey * kTexelsPerGrey), wanted, 0.f);
    windows.take(frame, matching.colour_sigma, if_less(share_in<0>(own.shares), kPoorMatch, is_faint, 0.f),
                 kPartDilation);
  }
  ViewCosts best;
  evaluate_hypothesis(best, windows, frame, matching, own.planes(), wanted);
  const int first_perturbed = hypotheses.count;
  const Lanes perturbs = if_less(best.total, kConvergedCost, 0.f, searching * wanted);
  ELASTICMVS_ROLLED
  for (int k = 0; k < matching.perturbed && positive_lanes(perturbs); ++k)
    hypotheses.add(perturb(own.planes(), k, job, random), perturbs, sites, frame);
  const Adjacent adjacent(job, sites);
  if (hypotheses.count > 1)
    choose(best, hypotheses, first_perturbed, windows, Regulariser(job, sites, adjacent, priors), job, coin);

  const Measurements measured = measure(best, windows, frame, Lanes(kMaxStep) / sites.cells_per_w);
  const Lanes photometric = photometric_confidence(best, windows, frame, measured.information, sites.cells_per_w);
  const Lanes w = best.plane.w;
  const Lanes shares =
      job.priors.data ? own.shares : where(share_in<2>(own.shares), shares_of_holder(own, adjacent, w), own.shares);
  const Lanes confidence =
      job.edges_only ? share_in<1>(shares) : photometric * consistency_of(job, own, adjacent, best);
  Lanes probability = share_in<2>(shares), prior = share_in<3>(shares);
  if (job.priors.data) {
    const Lanes on_prior = is_less(magnitude(w / priors.plane.w - 1.f), frame.tolerance);
    probability = where(on_prior * is_less(w * frame.tolerance, magnitude(own.w - w)), 1.f / kFullShare, probability);
    prior = where(on_prior, priors.probability, prior);
  }
  scatter(job.nodes, cells, positive_lanes(wanted),
          {w, best.plane.slope_x, best.plane.slope_y, packed_shares(photometric, confidence, probability, prior)});
  if (job.measurements.data)
    scatter(job.measurements, cells, positive_lanes(wanted),
            {measured.x, measured.y, measured.w, measured.information});
}

ELASTICMVS_FUNCTION void run(const SweepJob& job, int span_index, int j) {
  const int parity = (j + job.parity) & 1, count = (job.nodes.width + 1 - parity) / 2;
  if (span_index * kLanes >= count) return;
  const Span span(span_index, j, count);
  const Sites sites(job, mul_add(span.x, 2.f, float(parity)), j);
  const SpanNodes& own = sites.nodes;
  const Words cells = cell_index(truncate(sites.i), truncate(sites.j), job.nodes.width);
  const SitePriors priors(job, sites, cells);
  const Lanes unmasked = is_less(0.f, bit_field<24, 8>(sites.appearances.colour)), inside = span.is_inside();
  // With a prior, only the nodes that it has an advantage over take part. Without, those that rest on one stay.
  Lanes wanted =
      inside * unmasked * (job.priors.data ? is_less(0.f, priors.advantage) : where(share_in<3>(own.shares), 0.f, 1.f));
  scatter(job.nodes, cells, positive_lanes(inside - unmasked), {own.w, own.slope_x, own.slope_y, 0.f});
  if (job.measurements.data)
    scatter(job.measurements, cells, positive_lanes(inside - wanted), {own.x, own.y, own.w, 0.f});
  if (job.edges_only) wanted = if_less(contrast_around(job.frame.colours, own), kEdgeContrast, 0.f, wanted);
  if (positive_lanes(wanted)) update(job, sites, cells, priors, wanted);
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
