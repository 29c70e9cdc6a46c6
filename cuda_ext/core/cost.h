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
constexpr float kUnseenError = 1e6f;            // pixels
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
  float error[kMaxSources];         // e_s in pixels; only where the sources have nodes
  Plane plane;
  float total;  // the aggregated cost; occluded views are not among the best
};

// A window's plane as a source sees it.
struct Projection {
  Lanes cost;   // the geometric term, or kUnseenCost
  Lanes error;  // see ViewCosts
  Parallax<Lanes> direction;
};

// Also fills in the homographies, from place `first` on.
template <class Source>
ELASTICMVS_INLINE Projection project(Homographies& homographies, int first, const Source& source, const Window& window,
                                     const Frame& frame, const Matching& matching, Lanes w, Lanes slope_x,
                                     Lanes slope_y) {
  const ImagePoint<Lanes> here{window.x, window.y, w};
  const Link<Lanes> link = link_of(source);
  for (int r = 0; r < 3; ++r) {
    const Lanes* row = link.there.row[r];
    const float scale = r == 2 ? frame.texels.step : 1.f;
    store(homographies[r][0] + first, mul_add(row[3], slope_x, row[0]) * scale);
    store(homographies[r][1] + first, mul_add(row[3], slope_y, row[1]) * scale);
    store(homographies[r][2] + first, apply(row, here) * scale);
  }
  const ImagePoint<Lanes> there = transfer_point(link.there, here);
  const Lanes facing = facing_of(link, here, slope_x, slope_y), in_view = is_in_view(source, there);
  const Lanes seen = if_less(1.f / kMaxForeshortening, facing, in_view, 0.f);
  const Parallax<Lanes> parallax = parallax_at(link, here);
  const Lanes stretch = if_less(0.f, seen, Lanes(1.f) / facing, 0.f);
  const Lanes error = frame.sources.nodes[0].data ? reprojection_error(source, link, here, there) : 0.f;
  const Lanes cost = lesser(error * frame.texels.per_step, Lanes(kMaxReprojectionError)) *
                     (matching.geometric_weight * (1.f + kMismatchGeometricGain * window.scale_mismatch));
  return {if_less(0.f, seen, cost, kUnseenCost),
          if_less(0.f, in_view, lesser(error, Lanes(kUnseenError)), kUnseenError),
          {parallax.x * stretch, parallax.y * stretch}};
}

// Fills in the homographies and directions, and starts each cost at its geometric term.
ELASTICMVS_INLINE void prepare_homographies(ViewCosts& views, Homographies& homographies, const Window& window,
                                            const Frame& frame, const Matching& matching) {
  const Plane plane = views.plane;
  ELASTICMVS_ROLLED
  for (int first = 0; first < frame.sources.count; first += kLanes) {
    const Projection seen = project(homographies, first, EachSource{frame.sources, first}, window, frame, matching,
                                    plane.w, plane.slope_x, plane.slope_y);
    store(views.direction[0] + first, seen.direction.x), store(views.direction[1] + first, seen.direction.y);
    store(views.cost + first, seen.cost), store(views.error + first, seen.error);
  }
}

// See ViewCosts.
struct Match {
  Lanes photometric, correlation, drift;
};

// From the first `count` of kLanes moments, and their geometric terms.
ELASTICMVS_INLINE Match match_of(const Moments* moments, int count, Lanes geometric, const Window& window) {
  const float own = window.variance + window.noise;
  Lanes sums[4];
  load_records([&](int k) { return &moments[lesser(k, count - 1)].mean; }, sums, count);
  const Lanes scale = Lanes(1.f) / root((greater(sums[1] - square(sums[0]), Lanes(0.f)) + window.noise) * own);
  const Lanes correlation = sums[2] * scale;
  return {if_less(geometric, kUnseenCost, Lanes(1.f) - mul_add(scale, window.noise, correlation), kUnseenCost),
          correlation, sums[3] * scale * own};
}

ELASTICMVS_CALLED void evaluate_hypothesis(ViewCosts& views, const Window& window, const Frame& frame,
                                           const Matching& matching, Plane plane) {
  const Sources& sources = frame.sources;
  alignas(64) Homographies homographies;
  views.plane = plane;
  prepare_homographies(views, homographies, window, frame, matching);
  ELASTICMVS_ROLLED
  for (int first = 0; first < sources.count; first += kLanes) {
    const int count = lesser(kLanes, sources.count - first);
    Moments moments[kLanes];
    Taps taps[kLanes];
    for (int k = 0, s = first; k < count; ++k, ++s) taps[k].locate(window, sources.texels[s], homographies, s, 0);
    for (int k = 0, s = first; k < count; ++k, ++s)
      moments[k] = views.cost[s] == kUnseenCost
                       ? Moments{}
                       : sample_window(window, sources.texels[s], homographies, s,
                                       {views.direction[0][s], views.direction[1][s]}, taps[k], true);
    const Lanes geometric = load(views.cost + first);
    const Match match = match_of(moments, count, geometric, window);
    store(views.correlation + first, match.correlation), store(views.photometric + first, match.photometric);
    store(views.cost + first, geometric + match.photometric), store(views.drift + first, match.drift);
  }
  views.total = Smallest<kBestViews>(kMaxViewCost, views.cost, sources.count).mean(lesser(kBestViews, sources.count));
}

// The cost in source s alone of `count` planes, one per lane. No window waits for another's result.
ELASTICMVS_CALLED Lanes costs_in_source(const Window& window, const Frame& frame, const Matching& matching, int s,
                                        const Lanes* planes, int count) {
  alignas(64) Homographies homographies;
  const Lanes geometric =
      project(homographies, 0, OneSource{frame.sources, s}, window, frame, matching, planes[0], planes[1], planes[2])
          .cost;
  Moments moments[kLanes];
  Taps taps[kLanes];
  const Map<const Texel> image = frame.sources.texels[s];
  for (int k = 0; k < count; ++k) taps[k].locate(window, image, homographies, k, 0);
  for (int k = 0; k < count; ++k) moments[k] = sample_window<false>(window, image, homographies, k, {}, taps[k], true);
  return lesser(geometric + match_of(moments, count, geometric, window).photometric, Lanes(kMaxViewCost));
}

// One Gauss-Newton step in w over all sources, and its information. With r_s the residual variance in source s:
//
//   view weight_s = exp(-kExcessFalloff max(cost_s - cost, 0) - kMismatchFalloff photometric_s) / r_s
ELASTICMVS_INLINE Measurement measure(const ViewCosts& views, const Window& window, const Frame& frame,
                                      float largest_step) {
  Lanes drift = 0.f, information = 0.f;
  ELASTICMVS_ROLLED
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
