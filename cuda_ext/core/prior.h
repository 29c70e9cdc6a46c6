// The planar prior: a term of the energy as in ACMP, but fitted per part (ElasticMVS), not per triangle. Three jobs
// select anchors, fit a plane to those of each anchor's part by RANSAC, and interpolate the fits at every node.
//
//   strength = flatness * inliers / (inliers + kHalfStrengthWeight) * exp(-kLeverageFalloff leverage)
//
// inliers is their summed weight, flatness rises with their share, and leverage is high where the fit extrapolates.
#pragma once

#include "confidence.h"
#include "plane_fit.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kEdgeMargin = 2.f;          // cells between an anchor and the edge of its part
constexpr float kInteriorFalloff = 1.5f;    // of an anchor's weight, per squared embedding distance within that margin
constexpr float kAnchorSigma = 1.f;         // cells; the scale of an anchor's c_geo
constexpr float kInheritedAnchor = 0.07f;   // weight of a match at a coarser level, which places the surface less well
constexpr float kMinAnchorWeight = 0.004f;  // weight; lighter ones are left out of a fit
constexpr float kChanceConfidence = 0.2f;   // c_pho * c_geo that noise alone reaches

constexpr int kFitSamples = 256;                // anchors sampled for one fit
constexpr int kFitTrials = 16;                  // RANSAC iterations, at most
constexpr float kFitReach = 0.55f;              // share of the image's longer side
constexpr float kFitEmbeddingFalloff = 10.f;    // of an anchor's weight, per squared embedding distance
constexpr float kInlierFalloff = 6.f;           // of an anchor's weight, per squared cell off the plane
constexpr float kHalfStrengthWeight = 0.8f;     // summed inlier weight at which a fit has half its strength
constexpr float kMinInlierRatio = 0.3f;         // share of the weight; below it the part is not flat
constexpr float kLeverageFalloff = 0.2f;        // of the strength, per squared Mahalanobis distance from the inliers
constexpr float kPriorEmbeddingFalloff = 15.f;  // of the strength, per squared embedding distance to the anchor

// The most confident node of a block. Nodes at a part's edge often carry the depth of what lies beyond it.
ELASTICMVS_FUNCTION void run(const SelectAnchorsJob& job, int block_i, int block_j) {
  const Frame& frame = job.frame;
  const int span = int(job.anchors.step / job.nodes.step);
  const float margin = kEdgeMargin * frame.texels.step;
  Anchor anchor{};
  float best = -1.f, best_interior = 0.f, mean_photometric = 0.f, mean_best = 0.f;
  for (int k = 0; k < 4; ++k) {
    const int i = clamp(block_i * span + (k & 1 ? span / 4 : -span / 4), 0, job.nodes.width - 1);
    const int j = clamp(block_j * span + (k & 2 ? span / 4 : -span / 4), 0, job.nodes.height - 1);
    const float x = float(i) * job.nodes.step, y = float(j) * job.nodes.step;
    const Embedding embedding = nearest(frame.embedding, x, y);
    const float farthest = embedding_spread(frame.embedding, x, y, margin);
    const Node& node = at(job.nodes, i, j);
    // A filled node is no evidence, and must not carry the prior past its segment's edge.
    const float matched = origin_of(node) == Origin::Filled ? 0.f : 1.f;
    const float photometric = matched * photometric_of(node);
    const float interior = falloff(farthest * kInteriorFalloff), rank = (photometric + 0.1f) * interior;
    mean_photometric += 0.25f * photometric, mean_best += 0.25f * matched * best_photometric_of(node);
    if (rank > best)
      best = rank, best_interior = interior,
      anchor = {x, y, node.plane.w, photometric, embedding, node.plane.slope_x, node.plane.slope_y};
  }
  const float geometric =
      frame.sources.nodes[0].data
          ? geometric_confidence(frame.sources, {anchor.x, anchor.y, anchor.w}, kAnchorSigma * frame.texels.step)
          : 1.f;
  const auto beyond_chance = [&](float photometric) {
    return square(greater(photometric * geometric - kChanceConfidence, 0.f) / (1.f - kChanceConfidence));
  };
  const float own = lesser(anchor.weight, mean_photometric);  // the best of four is biased upwards
  anchor.weight = greater(beyond_chance(own), kInheritedAnchor * beyond_chance(mean_best)) * best_interior;
  at(job.anchors, block_i, block_j) = anchor;
}

// Anchors of one part, seen from one of its pixels. Positions and depths are in cells.
struct alignas(64) Support {
  float dx[kFitSamples + kLanes], dy[kFitSamples + kLanes], depth[kFitSamples + kLanes], weight[kFitSamples + kLanes];
  int count;
  float total;
};

// Samples the grid on a spiral that thins out with distance.
ELASTICMVS_INLINE void collect(Support& support, const FitPriorJob& job, int i, int j, float cells_per_w) {
  constexpr float kCosine = -0.73736888f;  // of the golden angle
  constexpr float kSine = 0.67549029f;
  const Map<const Anchor>& anchors = job.anchors;
  const Anchor& own = at(anchors, i, j);
  const float reach = kFitReach * float(greater(anchors.width, anchors.height)),
              per_pixel = 1.f / job.frame.texels.step;
  float along_x = 1.f, along_y = 0.f;
  for (int k = 0; k < kFitSamples; ++k) {
    support.dx[k] = along_x, support.dy[k] = along_y, support.depth[k] = float(k) / kFitSamples;
    along_x = kCosine * support.dx[k] - kSine * along_y, along_y = kSine * support.dx[k] + kCosine * along_y;
  }
  for (int k = 0; k < kFitSamples; k += kLanes) {
    const Lanes radius = load(support.depth + k) * reach;
    const Lanes u = mul_add(load(support.dx + k), radius, float(i) + 0.5f),
                v = mul_add(load(support.dy + k), radius, float(j) + 0.5f);
    const Lanes column = clamp<Lanes>(u, 0.f, float(anchors.width) - 0.5f),
                row = clamp<Lanes>(v, 0.f, float(anchors.height) - 0.5f);
    const Words cell = cell_index(truncate(column), truncate(row), anchors.width);
    Lanes fields[4];
    gather_records(anchors.data, cell, fields);
    const Lanes weight = fields[3] * falloff(embedding_distance<8>(&anchors.data->embedding, cell, own.embedding) *
                                             kFitEmbeddingFalloff);
    store(support.dx + k, (fields[0] - own.x) * per_pixel), store(support.dy + k, (fields[1] - own.y) * per_pixel);
    store(support.depth + k, (fields[2] - own.w) * cells_per_w);
    store(support.weight + k, if_less(magnitude(u - column) + magnitude(v - row), 1.f, weight, 0.f));
  }
  int count = 0;
  float total = 0;
  for (int k = 0; k < kFitSamples; ++k) {
    const float weight = support.weight[k];
    support.dx[count] = support.dx[k], support.dy[count] = support.dy[k];
    support.depth[count] = support.depth[k], support.weight[count] = weight;
    count += weight > kMinAnchorWeight, total += weight;
  }
  for (int k = count; k < count + kLanes; ++k)
    support.dx[k] = support.dy[k] = support.depth[k] = support.weight[k] = 0.f;
  support.count = count, support.total = total;
}

ELASTICMVS_INLINE Lanes inlier_weights(const Support& support, int k, Plane plane) {
  const Lanes off =
      mul_add(load(support.dx + k), plane.slope_x, mul_add(load(support.dy + k), plane.slope_y, plane.w)) -
      load(support.depth + k);
  return load(support.weight + k) * falloff(off * off * kInlierFalloff);
}

// The plane through three anchors, each the heavier of two drawn at random. It is NaN if they lie on a line.
ELASTICMVS_INLINE Plane through_three(const Support& support, Random& random) {
  int n[3];
  for (int& index : n) {
    const int first = int(random.unit() * float(support.count)), second = int(random.unit() * float(support.count));
    index = support.weight[first] > support.weight[second] ? first : second;
  }
  const auto from_first = [&](int k) {
    return Vec3{support.dx[k] - support.dx[n[0]], support.dy[k] - support.dy[n[0]],
                support.depth[k] - support.depth[n[0]]};
  };
  const Vec3 a = from_first(n[1]), b = from_first(n[2]);
  const float inverse = 1.f / (a.x * b.y - a.y * b.x);
  return moved({support.depth[n[0]], (a.z * b.y - b.z * a.y) * inverse, (b.z * a.x - a.z * b.x) * inverse},
               -support.dx[n[0]], -support.dy[n[0]]);
}

// The plane that most of a part's anchors lie on, at the position of one anchor.
ELASTICMVS_FUNCTION void run(const FitPriorJob& job, int i, int j) {
  const Anchor& own = at(job.anchors, i, j);
  const float cells_per_w = typical_parallax(job.frame, own.x, own.y, own.w) / job.frame.texels.step;
  const float slope_scale = cells_per_w * job.frame.texels.step;
  PlanePrior& fit = at(job.fits, i, j) = {{own.w, own.slope_x, own.slope_y}, 0.f};
  Support support;
  collect(support, job, i, j, cells_per_w);
  if (support.count < 4) return;

  Random random(job.seed, i, j);
  Plane plane{0.f, own.slope_x * slope_scale, own.slope_y * slope_scale};
  float best = 0;
  for (int trial = 0; trial < kFitTrials && best < 0.8f * support.total; ++trial) {
    const Plane tried = trial ? through_three(support, random) : plane;
    Lanes score = 0.f;
    for (int k = 0; k < support.count; k += kLanes) score = score + inlier_weights(support, k, tried);
    if (sum(score) > best) best = sum(score), plane = tried;
  }
  float inliers = 0, leverage = 0;
  for (int round = 0; round < 3; ++round) {
    PlaneSums<Lanes> points;
    for (int k = 0; k < support.count; k += kLanes)
      add_points(points, inlier_weights(support, k, plane), load(support.dx + k), load(support.dy + k),
                 load(support.depth + k));
    PlaneSums<float> sums = add_up(points);
    inliers = sums.n;
    add_prior(sums, plane, 1e-3f, 1.f + sums.n);
    const Solution solution = solve(sums);
    plane = solution.plane, leverage = solution.leverage;
  }
  const Plane found{own.w + plane.w / cells_per_w, plane.slope_x / slope_scale, plane.slope_y / slope_scale};
  const float flatness = clamp((inliers / support.total - kMinInlierRatio) / (0.9f - kMinInlierRatio), 0.f, 1.f);
  if (is_allowed(found, job.frame))
    fit = {found,
           flatness * inliers / (inliers + kHalfStrengthWeight) * falloff(greater(leverage, 0.f) * kLeverageFalloff)};
}

// Each node takes the fit of the nearby anchor closest in embedding, blended with the fits that agree.
ELASTICMVS_FUNCTION void run(const InterpolatePriorJob& job, int i, int j) {
  const float x = float(i) * job.priors.step, y = float(j) * job.priors.step;
  const float u = x / job.anchors.step, v = y / job.anchors.step;
  const Embedding embedding = nearest(job.frame.embedding, x, y);
  PlanePrior options[4];
  float nearness[4];
  int leader = 0;
  for (int k = 0; k < 4; ++k) {
    const int column = lesser(int(u) + (k & 1), job.anchors.width - 1),
              row = lesser(int(v) + (k >> 1), job.anchors.height - 1);
    const Anchor& anchor = at(job.anchors, column, row);
    const PlanePrior& fit = at(job.fits, column, row);
    options[k] = {moved(fit.plane, x - anchor.x, y - anchor.y),
                  fit.strength * falloff(embedding_distance(embedding, anchor.embedding) * kPriorEmbeddingFalloff)};
    nearness[k] = greater(1.1f - fabsf(u - float(column)), 0.1f) * greater(1.1f - fabsf(v - float(row)), 0.1f);
    if (options[k].strength > options[leader].strength) leader = k;
  }
  const float one_cell = job.frame.texels.step / typical_parallax(job.frame, x, y, options[leader].plane.w);
  PlaneMean mean;
  for (int k = 0; k < 4; ++k)
    if (fabsf(options[k].plane.w - options[leader].plane.w) <= one_cell)
      mean.add(options[k].plane, nearness[k] * (options[k].strength + 1e-6f));
  at(job.priors, i, j) = {mean.plane(), options[leader].strength};
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
