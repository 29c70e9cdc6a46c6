// One PatchMatch update of one node: propagation, perturbation and a Gauss-Newton measurement.
// A node reads only nodes of the chequerboard's other colour, so the order of updates is free.
#pragma once

#include "verdict.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kDistinct = 0.35f;    // cells; planes closer than this are one candidate
constexpr float kLargestStep = 0.7f;  // cells; the gradients say nothing about farther away
constexpr float kSettled = 0.01f;     // a plane of lower cost is not perturbed
constexpr float kLuckMargin = 0.1f;   // share of the cost that a random plane must win by, or noise would win
constexpr float kNeighbourColourSigma = 30.f;

// The node under update, with the scales that turn its plane's differences into image cells.
struct Site {
  int i, j;
  float x, y;
  float cells_per_w;
  float window_radius;  // pixels
};

ELASTICMVS_INLINE float separation(Plane a, Plane b, const Site& site) {
  const float tilt = fabsf(a.slope_x - b.slope_x) + fabsf(a.slope_y - b.slope_y);
  return (fabsf(a.w - b.w) + tilt * site.window_radius) * site.cells_per_w;
}

// Distinct planes, the node's own first. Near twins are left to the Gauss-Newton step.
struct Candidates {
  Plane planes[kMaxHypotheses + 1];
  int count;
  ELASTICMVS_INLINE void offer(Plane plane, const Site& site, const SweepJob& job) {
    for (int k = 0; k < count; ++k)
      if (separation(plane, planes[k], site) < kDistinct) return;
    if (is_allowed(plane, job.frame)) planes[count++] = plane;
  }
};

// The four adjacent nodes, then the most confident node on each ray, at growing distances.
ELASTICMVS_INLINE void propagate(Candidates& candidates, const SweepJob& job, const Site& site) {
  for (int k = 0; k < job.matching.propagated; ++k) {
    const int ring = k / 4, sign = k & 1 ? -1 : 1, di = k & 2 ? 0 : sign, dj = k & 2 ? sign : 0;
    const int first = ring == 0 ? 1 : (1 << (2 * ring - 1)) + 1, stride = 1 << ring;
    const Node* best = nullptr;
    int best_distance = 0;
    for (int n = 0, distance = first; n < (ring == 0 ? 1 : 4); ++n, distance += stride) {
      if (!contains(job.nodes, site.i + di * distance, site.j + dj * distance)) break;
      const Node& node = at(job.nodes, site.i + di * distance, site.j + dj * distance);
      if (!best || node.photo > best->photo) best = &node, best_distance = distance;
    }
    const float back = -float(best_distance) * job.nodes.step;
    if (best) candidates.offer(moved(best->plane, float(di) * back, float(dj) * back), site, job);
  }
}

// What the adjacent nodes expect of this one.
struct Neighbours {
  float w[4], weight[4];

  ELASTICMVS_INLINE Neighbours(const SweepJob& job, const Site& site) {
    const Colour own = nearest(job.frame.colours, site.x, site.y);
    for (int k = 0; k < 4; ++k) {
      const int sign = k & 1 ? -1 : 1, di = k & 2 ? 0 : sign, dj = k & 2 ? sign : 0;
      w[k] = weight[k] = 0;
      if (!contains(job.nodes, site.i + di, site.j + dj)) continue;
      const float dx = float(di) * job.nodes.step, dy = float(dj) * job.nodes.step;
      const float difference = colour_distance(own, nearest(job.frame.colours, site.x + dx, site.y + dy));
      w[k] = moved(at(job.nodes, site.i + di, site.j + dj).plane, -dx, -dy).w;
      weight[k] = 0.25f * job.matching.smoothness * falloff(difference / kNeighbourColourSigma);
    }
  }

  ELASTICMVS_INLINE float penalty(Plane plane, const Site& site) const {
    float total = 0;
    for (int k = 0; k < 4; ++k) total += weight[k] * lesser(0.5f * fabsf(plane.w - w[k]) * site.cells_per_w, 1.f);
    return total;
  }
};

// A plane of inverse depth w, tilted from `from` by up to `tilt` (a tangent) about each axis.
ELASTICMVS_INLINE Plane tilted(Plane from, float w, float tilt, const Pinhole& camera, Random& random) {
  const float slope_x = from.slope_x / from.w + random.symmetric() * tilt / camera.fx;
  const float slope_y = from.slope_y / from.w + random.symmetric() * tilt / camera.fy;
  return {w, slope_x * w, slope_y * w};
}

ELASTICMVS_INLINE Plane random_plane(const Frame& frame, float tilt, Random& random) {
  const float w = frame.w_far + random.unit() * (frame.w_near - frame.w_far);
  return tilted({1.f, 0.f, 0.f}, w, tilt, frame.camera, random);
}

// In turn: any depth at all, a nearby depth, and another tilt.
ELASTICMVS_INLINE Plane perturb(Plane plane, int turn, const SweepJob& job, Random& random) {
  const Frame& frame = job.frame;
  if (turn % 3 == 0) return random_plane(frame, 0.5f, random);
  if (turn % 3 == 2) return tilted(plane, plane.w, 1.f, frame.camera, random);
  const float w = plane.w + random.symmetric() * job.reach * (frame.w_near - frame.w_far);
  return tilted(plane, w, job.reach, frame.camera, random);
}

ELASTICMVS_FUNCTION void run(const ScatterJob& job, int i, int j) {
  Random random(job.key, i, j);
  at(job.nodes, i, j) = {random_plane(job.frame, 1.f, random), 0.f};
}

ELASTICMVS_FUNCTION void run(const SweepJob& job, int half_i, int j) {
  const int i = 2 * half_i + ((j + job.parity) & 1);
  if (i >= job.nodes.width) return;
  const Frame& frame = job.frame;
  const Matching& matching = job.matching;
  const float x = float(i) * job.nodes.step, y = float(j) * job.nodes.step;
  const Site site{i, j, x, y, typical_parallax(frame, x, y) / frame.texels.step, 3.f * frame.texels.step};
  Node& node = at(job.nodes, i, j);

  Candidates candidates;
  candidates.planes[0] = node.plane, candidates.count = 1;
  propagate(candidates, job, site);
  if (job.edges_only && candidates.count == 1) return;

  Window window;
  open_window(window, frame, matching, x, y);
  const Neighbours neighbours(job, site);
  Random random(job.key, i, j);
  Verdict verdicts[2];
  int best = 0;
  float best_energy = INFINITY;
  for (int k = 0; k < candidates.count + matching.perturbed; ++k) {
    const bool propagated = k < candidates.count;
    if (!propagated && verdicts[best].total < kSettled) break;
    const Plane plane =
        propagated ? candidates.planes[k] : perturb(verdicts[best].plane, k - candidates.count, job, random);
    const float penalty = neighbours.penalty(plane, site);
    const float limit = best_energy - penalty - (propagated ? 0.f : kLuckMargin * verdicts[best].total);
    if (k > 0 && (limit <= 0 || !is_allowed(plane, frame))) continue;
    if (judge(verdicts[1 - best], window, frame, matching, plane, limit, propagated ? 3 : 2) || k == 0)
      best = 1 - best, best_energy = verdicts[best].total + penalty;
  }
  node = {verdicts[best].plane, photo_confidence(verdicts[best], window, frame)};
  if (job.measurements.data)
    at(job.measurements, i, j) = measure(verdicts[best], window, frame, kLargestStep / site.cells_per_w);
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
