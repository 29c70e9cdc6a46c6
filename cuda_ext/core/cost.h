// The matching cost of a plane hypothesis, with per-pixel view selection.
//
//   photometric_s = 1 - (cov + n^2) / sqrt((var_ref + n^2) (var_s + n^2))     1 - NCC in source s, under noise n
//   cost_s        = photometric_s + lambda min(e_s, kMaxReprojectionError)    geometric consistency, as in ACMM
//   cost          = mean of the kBestViews lowest of min(cost_s, kMaxViewCost)
//
// e_s is the forward-backward reprojection error in cells, and lambda is geometric_weight, raised by scale_mismatch.
#pragma once

#include "sources.h"
#include "window.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr int kBestViews = 2;                   // sources whose costs are averaged
constexpr float kMaxViewCost = 1.f;             // 1 - NCC; a bad match and no match cost the same
constexpr float kMaxReprojectionError = 3.f;    // cells; truncates the geometric term
constexpr float kStepGain = 1.2f;               // factor; noise in the gradients makes the Gauss-Newton step too short
constexpr float kMismatchGeometricGain = 12.f;  // relative growth of the geometric weight at a scale_mismatch of 1

// Keeps the smallest values that it is given, in order.
template <int kCapacity>
struct Smallest {
  float values[kCapacity];
  ELASTICMVS_INLINE Smallest(float ceiling, const float* given, int count) {
    for (float& value : values) value = ceiling;
    for (int k = 0; k < count; ++k) {
      float value = given[k];
      for (float& kept : values) {
        const float larger = greater(value, kept);
        kept = lesser(value, kept), value = larger;
      }
    }
  }
  ELASTICMVS_INLINE float mean(int count) const {
    float total = 0;
    for (int k = 0; k < kCapacity; ++k) total += k < count ? values[k] : 0.f;
    return total / float(count);
  }
};

// The arrays have one entry per source.
struct alignas(64) ViewCosts {
  float cost[kMaxSources];          // photometric plus the geometric term
  float photometric[kMaxSources];   // 1 - NCC with the noise term: 0 between two plain windows
  float correlation[kMaxSources];   // NCC with no noise in the numerator: 0 between two plain windows
  float drift[kMaxSources];         // see Moments
  float direction[2][kMaxSources];  // how the match moves in the reference, in pixels per unit of w
  Plane plane;
  float total;  // the aggregated cost; occluded views are not among the best
};

// Fills in the homographies and directions, and starts each cost at its geometric term.
ELASTICMVS_INLINE void prepare_homographies(ViewCosts& views, Homographies& homographies, const Window& window,
                                            const Frame& frame, const Matching& matching) {
  const Sources& sources = frame.sources;
  const Plane plane = views.plane;
  const ImagePoint<Lanes> here{window.x, window.y, plane.w};
  for (int first = 0; first < sources.count; first += kLanes) {
    const Link<Lanes> link = links_from(sources, first);
    for (int r = 0; r < 3; ++r) {
      const Lanes* row = link.there.row[r];
      const float scale = r == 2 ? frame.texels.step : 1.f;
      store(homographies[r][0] + first, mul_add(row[3], plane.slope_x, row[0]) * scale);
      store(homographies[r][1] + first, mul_add(row[3], plane.slope_y, row[1]) * scale);
      store(homographies[r][2] + first, apply(row, here) * scale);
    }
    const ImagePoint<Lanes> there = transfer_point(link.there, here);
    const Lanes facing = facing_of(link, here, Lanes(plane.slope_x), Lanes(plane.slope_y));
    const Lanes seen = if_less(1.f / kMaxForeshortening, facing, is_in_view(sources, first, there), 0.f);
    const Parallax<Lanes> parallax = parallax_at(link, here);
    const Lanes stretch = if_less(0.f, seen, Lanes(1.f) / facing, 0.f);
    store(views.direction[0] + first, parallax.x * stretch), store(views.direction[1] + first, parallax.y * stretch);
    Lanes cost = 0.f;
    if (sources.nodes[0].data) {
      const Lanes cells = reprojection_error(sources, first, link, here, there) * (1.f / frame.texels.step);
      cost = lesser(cells, Lanes(kMaxReprojectionError)) *
             (matching.geometric_weight * (1.f + kMismatchGeometricGain * window.scale_mismatch));
    }
    store(views.cost + first, if_less(0.f, seen, cost, kUnseenCost));
  }
}

// Whether 1 - NCC is under `limit`, without a root or a division.
ELASTICMVS_INLINE bool matches_within(const Moments& moments, const Window& window, float limit) {
  const float spread = (window.variance + window.noise) * (moments.mean_square - square(moments.mean) + window.noise);
  const float agreement = moments.covariance + window.noise, needed = 1.f - limit;
  return agreement * fabsf(agreement) > needed * fabsf(needed) * spread;
}

// Whether the plane's total is under `limit`. Gives up when the geometric terms alone exceed it, or
// when none of the first `patience` sources that see the plane is under it.
ELASTICMVS_FUNCTION bool evaluate_hypothesis(ViewCosts& views, const Window& window, const Frame& frame,
                                             const Matching& matching, Plane plane, float limit, int patience) {
  const Sources& sources = frame.sources;
  const int best_views = lesser(kBestViews, sources.count);
  alignas(64) Homographies homographies;
  views.plane = plane;
  prepare_homographies(views, homographies, window, frame, matching);
  bool promising = limit > kMaxViewCost;
  if (!promising && Smallest<kBestViews>(kMaxViewCost, views.cost, sources.count).mean(best_views) >= limit)
    return false;

  Moments moments[kMaxSources];
  for (int s = 0; s < sources.count; ++s) {
    moments[s] = {};
    if (views.cost[s] == kUnseenCost) continue;
    moments[s] =
        sample_window(window, sources.texels[s], homographies, s, {views.direction[0][s], views.direction[1][s]});
    if (promising) continue;
    promising = matches_within(moments[s], window, limit - views.cost[s]);
    if (!promising && --patience == 0) return false;
  }

  const float own = window.variance + window.noise;
  for (int first = 0; first < sources.count; first += kLanes) {
    Lanes sums[4];
    load_records([&](int k) { return &moments[lesser(first + k, sources.count - 1)].mean; }, sums);
    const Lanes scale = Lanes(1.f) / root((greater(sums[1] - square(sums[0]), Lanes(0.f)) + window.noise) * own);
    const Lanes geometric = load(views.cost + first), correlation = sums[2] * scale;
    const Lanes photometric =
        if_less(geometric, kUnseenCost, Lanes(1.f) - mul_add(scale, window.noise, correlation), kUnseenCost);
    store(views.correlation + first, correlation), store(views.photometric + first, photometric);
    store(views.cost + first, geometric + photometric), store(views.drift + first, sums[3] * scale * own);
  }
  views.total = Smallest<kBestViews>(kMaxViewCost, views.cost, sources.count).mean(best_views);
  return views.total < limit;
}

// One Gauss-Newton step in w over all sources, and its information. With r_s the residual variance in source s:
//
//   view weight_s = exp(-kExcessFalloff max(cost_s - cost, 0) - kMismatchFalloff photometric_s) / r_s
ELASTICMVS_INLINE Measurement measure(const ViewCosts& views, const Window& window, const Frame& frame,
                                      float largest_step) {
  Lanes drift = 0.f, information = 0.f;
  for (int first = 0; first < frame.sources.count; first += kLanes) {
    const Lanes photometric = greater(load(views.photometric + first), Lanes(0.f));
    const Lanes excess = greater(load(views.cost + first) - views.total, Lanes(0.f));
    const Lanes unexplained = mul_add(photometric, 2.f * (window.variance + window.noise), window.noise);
    const Lanes weight = falloff(excess * kExcessFalloff + photometric * kMismatchFalloff) / unexplained;
    const Lanes dx = load(views.direction[0] + first), dy = load(views.direction[1] + first);
    const Lanes curvature =
        dx * dx * window.structure[0] + dx * dy * (2.f * window.structure[1]) + dy * dy * window.structure[2];
    drift = mul_add(weight, load(views.drift + first), drift), information = mul_add(weight, curvature, information);
  }
  const float known = greater(sum(information), 0.f);
  const float step = clamp(kStepGain * sum(drift) / (known + 1e-30f), -largest_step, largest_step);
  const float w = moved(views.plane, window.texture_dx, window.texture_dy).w - step;
  return {window.x + window.texture_dx, window.y + window.texture_dy, w, known};
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
