// The planes that a site of the planar prior may lie on.
#pragma once

#include "region.h"
#include "shared_planes.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr int kFreeTrials = 16;   // RANSAC iterations through three nodes
constexpr int kGuidedTrials = 3;  // per shared plane, parallel to it and at right angles

// Distinct planes in the depth range, after "no surface", which is 0.
struct PriorHypotheses {
  Vec3 planes[kPriorHypotheses] = {};
  int count = 1;

  ELASTICMVS_INLINE void add(Vec3 m, const Frame& frame, float x, float y) {
    const Plane plane = plane_at(m, frame.camera, x, y);
    if (count == kPriorHypotheses || !is_allowed(plane, frame)) return;
    for (int k = 1; k < count; ++k) {
      const Vec3 gap = m + planes[k] * -1.f;
      if (fabsf(dot(gap, ray_at(frame.camera, x, y))) + 0.05f * length(gap) < 0.5f * frame.tolerance * plane.w) return;
    }
    planes[count++] = m;
  }
};

// The prior that a source held after the pass before, where it sees the site at inverse depth w.
ELASTICMVS_INLINE PlanePrior prior_of_source(const FitPriorJob& job, int s, float x, float y, float w) {
  const Sources& sources = job.frame.sources;
  const Map<const PlanePrior>& priors = job.source_priors[s];
  const ImagePoint<float> there = transfer_point(sources.link.there, s, ImagePoint<float>{x, y, w});
  if (!(there.w > 0 && lesser(there.x, there.y) > 0 && there.x < sources.last_x[s] && there.y < sources.last_y[s]))
    return {};
  const int i = nearest_column(priors, there.x), j = nearest_row(priors, there.y);
  PlanePrior prior = at(priors, i, j);
  const auto entry = [&](int r, int c) { return sources.link.there.row[r][c][s]; };
  prior.plane = plane_in_reference(entry, prior.plane, float(i) * priors.step, float(j) * priors.step, x, y);
  return prior;
}

// Something may stand before a rim, but nothing shows behind a surface.
ELASTICMVS_INLINE float lenient_score(const FitCues& fit) { return fit.on / (1.f + 0.3f * fit.behind); }

// From the pass before: the view's own at the site and elsewhere in its part, and the sources'.
ELASTICMVS_INLINE void add_earlier_planes(PriorHypotheses& found, const FitPriorJob& job, int i, int j,
                                          Random& random) {
  const Frame& frame = job.frame;
  const Map<const PlanePrior>& earlier = job.earlier;
  const float x = float(i) * earlier.step, y = float(j) * earlier.step;
  const Embedding own = nearest(frame.embedding, x, y);
  const PlanePrior& before = at(earlier, i, j);
  found.add(vector_of(before.plane, frame.camera, x, y), frame, x, y);
  for (float reach = 2.5f; reach < 20.f; reach *= 4.f) {
    Best best;
    for (int draw = 0; draw < 8; ++draw) {
      const int column = i + int(reach * random.symmetric()), row = j + int(reach * random.symmetric());
      if (!contains(earlier, column, row)) continue;
      const float far_x = float(column) * earlier.step, far_y = float(row) * earlier.step;
      if (is_in_part(frame, own, nearest(frame.embedding, far_x, far_y)))
        best.offer(vector_of(at(earlier, column, row).plane, frame.camera, far_x, far_y),
                   at(earlier, column, row).probability);
    }
    found.add(best.m, frame, x, y);
  }
  Best best;
  for (int s = 0; s < frame.sources.count; ++s) {
    const PlanePrior theirs = prior_of_source(job, s, x, y, before.plane.w);
    best.offer(vector_of(theirs.plane, frame.camera, x, y), theirs.probability);
  }
  found.add(best.m, frame, x, y);
}

// The shared planes that the region and its part fit best, and planes parallel or at right angles to one. A single
// line of nodes fixes those.
ELASTICMVS_INLINE void add_shared_planes(PriorHypotheses& found, const FitPriorJob& job, const Points& points,
                                         const Points& part, float x, float y, Random& random) {
  const Frame& frame = job.frame;
  Best at_rim, in_part, parallel, upright;
  const auto offer = [&](Best& best, Vec3 m, float weight) {
    if (is_allowed(plane_at(m, frame.camera, x, y), frame)) best.offer(m, weight * lenient_score(tally(points, m)));
  };
  for (int k = 0; k < job.shared.width * job.shared.height; ++k) {
    const SharedPlane& shared = job.shared.data[k];
    if (!(shared.share > 0)) continue;
    offer(at_rim, shared.m, 1.f);
    if (is_allowed(plane_at(shared.m, frame.camera, x, y), frame)) in_part.offer(shared.m, tally(part, shared.m).on);
    const float weight = sqrtf(sqrtf(shared.share));
    for (int trial = 0; trial < kGuidedTrials; ++trial) {
      const int a = points.draw(random), b = points.draw(random);
      offer(parallel, shared.m * (points.w[a] / dot(shared.m, points.homogeneous(a))), weight);
      offer(upright,
            plane_through(points.homogeneous(a), points.w[a], points.homogeneous(b), points.w[b], shared.m, 0.f),
            weight);
    }
  }
  found.add(at_rim.m, frame, x, y), found.add(in_part.m, frame, x, y);
  found.add(parallel.m, frame, x, y), found.add(upright.m, frame, x, y);
}

// RANSAC's best for the nodes inside, for all of them, and for the near ones.
ELASTICMVS_INLINE void add_free_planes(PriorHypotheses& found, const Frame& frame, const Region& region, Vec3 own,
                                       float x, float y, Random& random) {
  const Points sets[3] = {region.points().slice(0, kRays), region.points(), region.near_points()};
  const Vec3 ray = ray_at(frame.camera, x, y);
  for (const Points& points : sets) {
    Best best;
    for (int trial = 0; trial < kFreeTrials; ++trial) {
      const int a = points.draw(random), b = points.draw(random), c = points.draw(random);
      const Vec3 m = trial ? plane_through(points, a, b, c) : own;
      if (is_allowed(plane_at(m, frame.camera, x, y), frame)) best.offer(m, lenient_score(tally(points, m)));
    }
    if (best.score > 0) found.add(polished(points, best.m, ray, 3), frame, x, y);
  }
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
