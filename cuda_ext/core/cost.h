// The matching cost of a plane hypothesis, with per-pixel view selection.
//
//   photometric_s = 1 - (cov + n^2) / sqrt((var_ref + n^2) (var_s + n^2))     1 - NCC in source s, under noise n
//   cost_s        = photometric_s + lambda min(e_s, kMaxReprojectionError)    geometric consistency, as in ACMM
//   cost          = mean of the two lowest of min(cost_s, kMaxViewCost)
//
// e_s is the forward-backward reprojection error in cells, and lambda is geometric_weight, raised by scale_mismatch.
#pragma once

#include "sources.h"
#include "window.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kMaxViewCost = 1.f;             // 1 - NCC; a bad match and no match cost the same
constexpr float kMaxReprojectionError = 3.f;    // cells; truncates the geometric term
constexpr float kUnseenError = 1e6f;            // pixels
constexpr float kStepGain = 1.2f;               // factor; noise in the gradients makes the Gauss-Newton step too short
constexpr float kMismatchGeometricGain = 12.f;  // relative growth of the geometric weight at a scale_mismatch of 1

// A window's plane as a source sees it.
struct Projection {
  Lanes cost;                 // the geometric term, or kUnseenCost
  Lanes error;                // e_s in pixels; only where the sources have nodes
  Parallax<Lanes> direction;  // how the match moves in the reference, in pixels per unit of w
};

// Also fills in the homographies.
template <class Source>
ELASTICMVS_INLINE Projection project(Homographies& homographies, const Source& source, const Windows& windows,
                                     const Frame& frame, const Matching& matching, const Planes& plane) {
  const ImagePoint<Lanes> here{windows.x, windows.y, plane.w};
  const Link<Lanes> link = link_of(source);
  for (int r = 0; r < 3; ++r) {
    const Lanes* row = link.there.row[r];
    const float scale = r == 2 ? frame.texels.step : 1.f;
    store(homographies[r][0], mul_add(row[3], plane.slope_x, row[0]) * scale);
    store(homographies[r][1], mul_add(row[3], plane.slope_y, row[1]) * scale);
    store(homographies[r][2], apply(row, here) * scale);
  }
  const ImagePoint<Lanes> there = transfer_point(link.there, here);
  const Lanes facing = facing_of(link, here, plane.slope_x, plane.slope_y), in_view = is_in_view(source, there);
  const Lanes seen = if_less(1.f / kMaxForeshortening, facing, in_view, 0.f);
  const Parallax<Lanes> parallax = parallax_at(link, here);
  const Lanes stretch = where(seen, Lanes(1.f) / facing, 0.f);
  const Lanes error = frame.sources.nodes[0].data ? reprojection_error(source, link, here, there) : 0.f;
  const Lanes cost = lesser(error * frame.texels.per_step, Lanes(kMaxReprojectionError)) *
                     mul_add(windows.scale_mismatch, kMismatchGeometricGain, 1.f) * matching.geometric_weight;
  return {where(seen, cost, kUnseenCost),
          where(in_view, lesser(error, Lanes(kUnseenError)), kUnseenError),
          {parallax.x * stretch, parallax.y * stretch}};
}

struct Match {
  Lanes cost;         // photometric plus the geometric term
  Lanes photometric;  // 1 - NCC with the noise term: 0 between two plain windows
  Lanes correlation;  // NCC with no noise in the numerator: 0 between two plain windows
  Lanes drift;        // see Moments
  Lanes error;        // this and the next as in Projection
  Parallax<Lanes> direction;
};

ELASTICMVS_INLINE Match match_of(const Moments* moments, const Projection& seen, const Windows& windows) {
  const Lanes own = windows.variance + windows.noise;
  Lanes sums[4];
  load_records([&](int k) { return &moments[k].mean; }, sums);
  const Lanes scale = Lanes(1.f) / root((greater(sums[1] - square(sums[0]), Lanes(0.f)) + windows.noise) * own);
  const Lanes correlation = sums[2] * scale;
  const Lanes photometric =
      if_less(seen.cost, kUnseenCost, Lanes(1.f) - mul_add(scale, windows.noise, correlation), kUnseenCost);
  return {seen.cost + photometric, photometric, correlation, sums[3] * scale * own, seen.error, seen.direction};
}

// Planes to be matched in a source, in the lanes that want it.
template <class Source>
struct Attempt {
  Source source;
  Planes plane;
  Lanes wanted;
};

// A CPU projects several attempts before it samples any, since a projection is one long chain of latencies.
constexpr int kAttemptBatch = kLanes > 1 ? 4 : 1;

// Calls `take` with the number and the Match of each of `count` attempts, which `attempt_of` gives by that number.
template <bool kWithDrift, class AttemptOf, class Take>
ELASTICMVS_INLINE void match_each(int count, const Windows& windows, const Frame& frame, const Matching& matching,
                                  AttemptOf attempt_of, Take take) {
  ELASTICMVS_ROLLED
  for (int first = 0; first < count; first += kAttemptBatch) {
    const int batch = lesser(kAttemptBatch, count - first);
    alignas(64) Homographies homographies[kAttemptBatch];
    Projection seen[kAttemptBatch];
    Moments moments[kAttemptBatch][kLanes] = {};
    struct {
      uint8_t attempt, lane, source, unused;
    } tasks[kAttemptBatch * kLanes];
    uint32_t lanes[kAttemptBatch];
    for (int n = 0; n < batch; ++n) {
      const auto attempt = attempt_of(first + n);
      seen[n] = project(homographies[n], attempt.source, windows, frame, matching, attempt.plane);
      lanes[n] = positive_lanes(if_less(seen[n].cost, kUnseenCost, attempt.wanted, 0.f));
    }
    int total = 0;
    for (int n = 0; n < batch; ++n) {
      const auto source = attempt_of(first + n).source;
      for_each_lane(lanes[n], [&](int k) { tasks[total++] = {uint8_t(n), uint8_t(k), uint8_t(source.in_lane(k)), 0}; });
    }
    // Each window's addresses are found while the one before it loads.
    constexpr int kAhead = kLanes > 1 ? 2 : 0, kRing = kLanes > 1 ? 4 : 1;
    Taps taps[kRing];
    for (int t = 0; t < total + kAhead; ++t) {
      if (t < total)
        taps[t & (kRing - 1)].locate(windows.each[tasks[t].lane], frame.sources.texels[tasks[t].source],
                                     homographies[tasks[t].attempt], tasks[t].lane, 0);
      if (t < kAhead) continue;
      const int n = tasks[t - kAhead].attempt, k = tasks[t - kAhead].lane;
      moments[n][k] = sample_window<kWithDrift>(
          windows.each[k], frame.sources.texels[tasks[t - kAhead].source], homographies[n], k,
          {lane(seen[n].direction.x, k), lane(seen[n].direction.y, k)}, taps[(t - kAhead) & (kRing - 1)], true);
    }
    for (int n = 0; n < batch; ++n) take(first + n, match_of(moments[n], seen[n], windows));
  }
}

struct ViewCosts {
  Match in[kMaxSources];
  Planes plane;
  Lanes total;  // the aggregated cost; occluded views are not among the best
};

ELASTICMVS_CALLED void evaluate_hypothesis(ViewCosts& views, const Windows& windows, const Frame& frame,
                                           const Matching& matching, const Planes& plane, Lanes wanted) {
  LeastTwo costs(kMaxViewCost);
  match_each<true>(
      frame.sources.count, windows, frame, matching,
      [&](int s) { return Attempt<OneSource>{{frame.sources, s}, plane, wanted}; },
      [&](int s, const Match& match) { views.in[s] = match, costs.add(match.cost); });
  views.plane = plane, views.total = costs.mean(frame.sources.count);
}

// One per lane; see Measurement.
struct Measurements {
  Lanes x, y, w, information;
};

// One Gauss-Newton step in w over all sources, and its information. With r_s the residual variance in source s:
//
//   view weight_s = exp(-kExcessFalloff max(cost_s - cost, 0) - kMismatchFalloff photometric_s) / r_s
ELASTICMVS_INLINE Measurements measure(const ViewCosts& views, const Windows& windows, const Frame& frame,
                                       Lanes largest_step) {
  Lanes drift = 0.f, information = 0.f;
  ELASTICMVS_ROLLED
  for (int s = 0; s < frame.sources.count; ++s) {
    const Match& match = views.in[s];
    const Lanes photometric = greater(match.photometric, Lanes(0.f)),
                excess = greater(match.cost - views.total, Lanes(0.f));
    const Lanes unexplained = mul_add(photometric * 2.f, windows.variance + windows.noise, windows.noise);
    const Lanes weight = falloff(excess * kExcessFalloff + photometric * kMismatchFalloff) / unexplained;
    const Lanes dx = match.direction.x, dy = match.direction.y;
    const Lanes curvature =
        dx * dx * windows.structure[0] + dx * dy * 2.f * windows.structure[1] + dy * dy * windows.structure[2];
    drift = mul_add(weight, match.drift, drift), information = mul_add(weight, curvature, information);
  }
  const Lanes known = greater(information, Lanes(0.f));
  const Lanes step = clamp(drift * kStepGain / (known + 1e-30f), Lanes(0.f) - largest_step, largest_step);
  const Lanes w = moved(views.plane, windows.texture_dx, windows.texture_dy).w - step;
  return {windows.x + windows.texture_dx, windows.y + windows.texture_dy, w, known};
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
