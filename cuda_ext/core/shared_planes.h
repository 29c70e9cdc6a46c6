// The planes that a view and its sources share: floors, walls, a table. Three jobs sample the nodes that were matched,
// fit a plane from each of many seeds, and drop the planes that repeat a better one.
#pragma once

#include "robust_fit.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr int kSeedTrials = 12;       // RANSAC iterations per seed
constexpr int kSeedRefits = 5;        // least-squares steps
constexpr float kWidestRay = 2.5f;    // tangent; a source's point farther to the side is left out
constexpr float kSameNormal = 0.98f;  // cosine

// The reference's points come first, then each source's.
ELASTICMVS_INLINE Points points_of(const Map<const float>& evidence) {
  const auto row = [&](int k) { return &at(evidence, 0, k); };
  return {row(0), row(1), row(2), row(3), row(4), evidence.width};
}

// The most probable of some nodes in one block of one view.
ELASTICMVS_FUNCTION void run(const SampleEvidenceJob& job, int block, int view) {
  const Frame& frame = job.frame;
  const Map<const Node>& nodes = view ? frame.sources.nodes[view - 1] : job.nodes;
  Random random(job.seed, block, view);
  int column = 0, row = 0, best = -1;
  for (int draw = 0; draw < 8; ++draw) {
    const int i = lesser(int((float(block % kEvidenceSide) + random.unit()) * float(nodes.width) / kEvidenceSide),
                         nodes.width - 1);
    const int j = lesser(int((float(block / kEvidenceSide) + random.unit()) * float(nodes.height) / kEvidenceSide),
                         nodes.height - 1);
    if (at(nodes, i, j).probability > best) best = at(nodes, i, j).probability, column = i, row = j;
  }
  ImagePoint<float> point{float(column) * nodes.step, float(row) * nodes.step, at(nodes, column, row).plane.w};
  if (view) point = transfer_point(frame.sources.link.back, view - 1, point);
  const Vec3 ray = ray_at(frame.camera, point.x, point.y);
  const bool usable = point.w > frame.w_far && fabsf(ray.x) + fabsf(ray.y) < kWidestRay;
  const float fields[kEvidenceFields] = {ray.x, ray.y, point.w, square(share_of(uint8_t(best))),
                                         tolerance_scale(frame, point.x, point.y, point.w)};
  for (int k = 0; k < kEvidenceFields; ++k)
    at(job.evidence, view * kEvidenceSide * kEvidenceSide + block, k) =
        usable ? fields[k] : float(k == kEvidenceFields - 1);
}

// RANSAC through one seed and points near it, in its own view.
ELASTICMVS_FUNCTION void run(const FitSharedPlanesJob& job, int i, int j) {
  constexpr int kPerView = kEvidenceSide * kEvidenceSide;
  const Points all = points_of(job.evidence);
  Random random(job.seed, i, j);
  const int views = all.count / kPerView;
  const Points own = all.slice(j % 2 ? int(random.unit() * float(views)) * kPerView : 0, kPerView);
  const int seed = own.draw(random);
  const auto near_seed = [&] {
    int best = seed;
    for (int draw = 0; draw < 3; ++draw) {
      const int column = clamp(seed % kEvidenceSide + int(5.f * random.symmetric()), 0, kEvidenceSide - 1);
      const int row = clamp(seed / kEvidenceSide + int(5.f * random.symmetric()), 0, kEvidenceSide - 1);
      if (best == seed || own.weight[row * kEvidenceSide + column] > own.weight[best])
        best = row * kEvidenceSide + column;
    }
    return best;
  };
  Best best;
  for (int trial = 0; trial < kSeedTrials; ++trial) {
    const int second = near_seed(), third = near_seed();
    const Vec3 m = polished(own, plane_through(own, seed, second, third), own.homogeneous(seed), 1);
    best.offer(m, tally(own, m).on);
  }
  const RobustFit fit = refit(all, polished(all, best.m, own.homogeneous(seed), kSeedRefits), own.homogeneous(seed));
  const bool found = best.score > 0 && dot(fit.m, fit.m) > 0;
  at(job.planes, i, j) = found ? SharedPlane{fit.m, fit.inliers / float(all.count)} : SharedPlane{};
}

ELASTICMVS_FUNCTION void run(const DistinctPlanesJob& job, int i, int j) {
  const int place = j * job.fitted.width + i;
  SharedPlane plane = job.fitted.data[place];
  for (int k = 0; k < job.fitted.width * job.fitted.height && plane.share > 0; ++k) {
    const SharedPlane& other = job.fitted.data[k];
    if (other.share < plane.share || (other.share == plane.share && k >= place)) continue;
    const float own_length = length(plane.m), other_length = length(other.m);
    if (dot(plane.m, other.m) > kSameNormal * own_length * other_length &&
        fabsf(own_length - other_length) < 5.f * job.tolerance * own_length)
      plane.share = 0;
  }
  job.planes.data[place] = plane;
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
