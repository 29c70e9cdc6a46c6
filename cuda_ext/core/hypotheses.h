// The plane hypotheses of a node: its own, the planar prior's, a source view's, K_p propagated ones and K_r perturbed
// ones. Nearby ones are sampled adaptively as in ACMM, and far ones from the node's part as in ElasticMVS.
#pragma once

#include "geometry.h"
#include "affinity.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kMinSeparation = 0.25f;  // cells; closer planes count as one hypothesis
constexpr int kFirstPartTurn = 6;        // hypotheses from nearby nodes before the first from anywhere in the part

// The own, the prior's, a source's, K_p and K_r, and room for whole lanes after them.
constexpr int kHypothesisRoom = 3 + 2 * kMaxHypotheses + kLanes;

// The node under update, with the scales that turn its plane's differences into image cells.
struct Site {
  int i, j;
  float x, y;
  float cells_per_w;
  float window_radius;  // pixels
  Appearance appearance;
  bool confident;  // c_pho is above sure_from: only adjacent nodes' planes are tried
};

// A bound on the disparity between two planes over the window, in cells.
ELASTICMVS_INLINE float separation(Plane a, Plane b, const Site& site) {
  const float tilt = fabsf(a.slope_x - b.slope_x) + fabsf(a.slope_y - b.slope_y);
  return (fabsf(a.w - b.w) + tilt * site.window_radius) * site.cells_per_w;
}

// Distinct planes, the node's own first. Smaller differences are left to the Gauss-Newton step.
struct Hypotheses {
  Plane planes[kHypothesisRoom];
  int count;
  ELASTICMVS_INLINE void add(Plane plane, const Site& site, const SweepJob& job) {
    float nearest = separation(plane, planes[0], site);
    for (int k = 1; k < count; ++k) nearest = lesser(separation(plane, planes[k], site), nearest);
    planes[count] = plane;
    count += (nearest >= kMinSeparation) & is_allowed(plane, job.frame);
  }
};

// A plane as seen from the pixel that holds it.
struct PropagatedPlane {
  Plane plane;
  float x, y;
  bool found;
};

// Ring 0 is the adjacent node. Each further ring is the most confident of four nodes, ever farther along the ray.
// Which one that is cannot be predicted, so its distance rides in the low byte of its rank.
ELASTICMVS_INLINE PropagatedPlane along_ray(const SweepJob& job, const Site& site, int side, int ring) {
  const int sign = side & 1 ? -1 : 1, di = side & 2 ? 0 : sign, dj = side & 2 ? sign : 0;
  int best = -1;
  for (int n = 0, distance = ring ? (1 << (2 * ring - 1)) + 1 : 1; n < (ring ? 4 : 1); ++n, distance += 1 << ring) {
    const int i = site.i + di * distance, j = site.j + dj * distance;
    if (!contains(job.nodes, i, j)) continue;
    best = greater(best, at(job.nodes, i, j).confidence << 8 | distance);
  }
  if (best < 0) return {};
  const int i = site.i + di * (best & 255), j = site.j + dj * (best & 255);
  return {at(job.nodes, i, j).plane, float(i) * job.nodes.step, float(j) * job.nodes.step, true};
}

// The node of the highest confidence c within the part, among a few of the other colour drawn at growing distances.
// Which one that is cannot be predicted, so nothing branches on it.
ELASTICMVS_INLINE PropagatedPlane from_part(const SweepJob& job, const Site& site, Random& random) {
  const Map<Node>& nodes = job.nodes;
  const Map<const Embedding>& embedding = job.frame.embedding;
  const int cells_per_node = int(nodes.step * embedding.per_step);
  const auto rank_of = [&](int i, int j) { return int64_t(at(nodes, i, j).confidence) << 32 | j << 16 | i; };
  const int64_t own = rank_of(site.i, site.j) | UINT32_MAX;
  int64_t best = own;
  for (int reach = 4; reach < greater(nodes.width, nodes.height); reach *= 2) {
    const uint32_t bits = random.bits();
    const int di = int(bits & (2 * reach - 1)) - reach, dj = int(bits >> 16 & (2 * reach - 1)) - reach;
    const int inside = contains(nodes, site.i + di + ((di + dj + 1) & 1), site.j + dj);
    const int i = site.i + inside * (di + ((di + dj + 1) & 1)), j = site.j + inside * dj;
    const Embedding other = at(embedding, lesser(i * cells_per_node, embedding.width - 1),
                               lesser(j * cells_per_node, embedding.height - 1));
    best = greater(best, rank_of(i, j) * is_in_part(job.frame, site.appearance.embedding, other));
  }
  if (best == own) return {};
  const int i = best & 0xffff, j = best >> 16 & 0xffff;
  return {at(nodes, i, j).plane, float(i) * nodes.step, float(j) * nodes.step, true};
}

// The plane that a source holds where it sees the node's point.
ELASTICMVS_INLINE Plane from_source(const Sources& sources, int s, const Site& site, float w) {
  const ImagePoint<float> there = transfer_point(sources.link.there, s, ImagePoint<float>{site.x, site.y, w});
  const Map<const Node>& nodes = sources.nodes[s];
  const int i = nearest_column(nodes, there.x), j = nearest_row(nodes, there.y);
  return plane_in_reference(sources, s, at(nodes, i, j).plane, float(i) * nodes.step, float(j) * nodes.step, site.x,
                            site.y);
}

ELASTICMVS_INLINE void propagate(Hypotheses& hypotheses, const SweepJob& job, const Site& site, Random& random) {
  if (job.priors.data) hypotheses.add(at(job.priors, site.i, site.j).plane, site, job);
  const Sources& sources = job.frame.sources;
  if (sources.nodes[0].data && !job.edges_only)
    hypotheses.add(from_source(sources, int(random.unit() * float(sources.count)), site, hypotheses.planes[0].w), site,
                   job);
  const int count = job.matching.propagated, first_side = random.unit() < 0.5f ? 0 : 2;
  for (int turn = 0; turn < (site.confident ? lesser(count, 4) : count); ++turn) {
    const bool far = job.frame.embedding.data && turn >= kFirstPartTurn;
    const PropagatedPlane propagated =
        far ? from_part(job, site, random) : along_ray(job, site, turn + first_side, turn / 4);
    if (propagated.found)
      hypotheses.add(moved(propagated.plane, site.x - propagated.x, site.y - propagated.y), site, job);
    if (!job.origins) continue;
    float* origin = job.origins + 2 * (size_t(site.j * job.nodes.width + site.i) * count + turn);
    origin[0] = propagated.found ? propagated.x : NAN, origin[1] = propagated.found ? propagated.y : NAN;
  }
}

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

ELASTICMVS_FUNCTION void run(const InitialiseJob& job, int i, int j) {
  Random random(job.seed, i, j);
  at(job.nodes, i, j) = {random_plane(job.frame, 1.f, random)};
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
