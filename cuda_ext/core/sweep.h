// One PatchMatch update of one node: propagation, perturbation and a Gauss-Newton measurement.
// A node reads only nodes of the chequerboard's other colour, so the order of updates is free.
#pragma once

#include "candidates.h"
#include "inherit.h"
#include "verdict.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kLargestStep = 0.7f;   // cells; the gradients say nothing about farther away
constexpr float kSettled = 0.01f;      // a plane of lower cost is not perturbed
constexpr float kLuckMargin = 0.1f;    // share of the cost that a random plane must win by, or noise would win
constexpr float kCostFloor = 0.05f;    // penalties scale the cost plus this, so that a close match outweighs them
constexpr float kEdgeContrast = 12.f;  // the colour difference across a pixel that makes an edge
constexpr float kNeighbourColourSigma = 30.f;
constexpr float kNeighbourPartFalloff = 3.f;  // of smoothness, per squared part distance
constexpr float kElasticWeight = 0.7f;        // the penalty of a plane that misses all its part's anchors
constexpr float kElasticReach = 1.5f;         // cells by which it misses them then

// What the adjacent nodes, and the anchors of its part, expect of a node.
struct Expectation {
  float w[4], weight[4];
  Guide guide;

  ELASTICMVS_INLINE Expectation(const SweepJob& job, const Site& site)
      : guide(job.guides.data ? at(job.guides, site.i, site.j) : Guide{}) {
    for (int k = 0; k < 4; ++k) {
      const int sign = k & 1 ? -1 : 1, di = k & 2 ? 0 : sign, dj = k & 2 ? sign : 0;
      w[k] = weight[k] = 0;
      if (!contains(job.nodes, site.i + di, site.j + dj)) continue;
      const float dx = float(di) * job.nodes.step, dy = float(dj) * job.nodes.step;
      const Look look = look_at(job.frame, site.x + dx, site.y + dy);
      float unlike = colour_distance(site.look.colour, look.colour) * (1.f / kNeighbourColourSigma);
      if (job.frame.parts.data) unlike += part_distance(site.look.part, look.part) * kNeighbourPartFalloff;
      w[k] = moved(at(job.nodes, site.i + di, site.j + dj).plane, -dx, -dy).w;
      weight[k] = 0.25f * job.matching.smoothness * falloff(unlike);
    }
  }

  ELASTICMVS_INLINE float penalty(Plane plane, const Site& site) const {
    float total =
        kElasticWeight * guide.strength * lesser(separation(plane, guide.plane, site) * (1.f / kElasticReach), 1.f);
    for (int k = 0; k < 4; ++k) total += weight[k] * lesser(0.5f * fabsf(plane.w - w[k]) * site.cells_per_w, 1.f);
    return total;
  }
};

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
  const Site site{
      i, j, x, y, cells_per_w, 3.f * frame.texels.step, look_at(frame, x, y), photo_of(node) > job.sure_from};
  if (is_masked(site.look.colour)) {
    node.photo = node.best_photo = 0;
    if (job.measurements.data) at(job.measurements, i, j) = {x, y, node.plane.w, 0.f};
    return;
  }
  if (job.edges_only && contrast_around(frame, site) < kEdgeContrast) return;
  Random random(job.key, i, j);

  Candidates candidates;
  candidates.planes[0] = node.plane, candidates.count = 1;
  propagate(candidates, job, site, random);
  if (job.edges_only && candidates.count == 1) return;

  Window window;
  open_window(window, frame, matching, x, y, node.plane.w);
  const Expectation expected(job, site);
  Verdict verdicts[2];
  int best = 0;
  float best_energy = INFINITY;
  for (int k = 0; k < candidates.count + matching.perturbed; ++k) {
    const bool propagated = k < candidates.count;
    if (!propagated && (site.sure || verdicts[best].total < kSettled)) break;
    const Plane plane =
        propagated ? candidates.planes[k] : perturb(verdicts[best].plane, k - candidates.count, job, random);
    const float markup = 1.f + expected.penalty(plane, site) + (propagated ? 0.f : kLuckMargin);
    const float limit = best_energy / markup - kCostFloor;
    if (k > 0 && (limit <= 0 || !is_allowed(plane, frame))) continue;
    if (judge(verdicts[1 - best], window, frame, matching, plane, limit, propagated ? 3 : 2) || k == 0)
      best = 1 - best, best_energy = (verdicts[best].total + kCostFloor) * markup;
  }
  const Measurement measured = measure(verdicts[best], window, frame, kLargestStep / site.cells_per_w);
  const Plane chosen = verdicts[best].plane;
  const float photo = photo_confidence(verdicts[best], window, frame, measured.information, site.cells_per_w);
  node = node_of(chosen, photo, best_photo(job, site, window, chosen, photo));
  if (job.measurements.data) at(job.measurements, i, j) = measured;
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
