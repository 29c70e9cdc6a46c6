// How well one plane explains a window in all sources: costs, view weights and c_pho.
#pragma once

#include "sources.h"
#include "window.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr int kVoters = 2;
constexpr float kUnseen = 2.f;  // the cost in a source that cannot see the plane
constexpr float kMostForeshortening = 8.f;
constexpr float kWorstVote = 1.f;          // a bad match and no match cost the same
constexpr float kLargestRoundTrip = 3.f;   // cells; the geometric term stops growing there
constexpr float kOffCentreFalloff = 0.1f;  // of c_pho, per squared cell
constexpr float kUninformed = 0.1f;        // information, in 1 / cell^2, that halves c_pho
constexpr float kRampDoubt = 0.99f;        // under 1, so that a pure ramp divides by no zero
constexpr float kExcessFalloff = 10.f;     // of a view's weight, per cost above the best views'
constexpr float kMismatchFalloff = 2.f;    // of a view's weight, per 1 - NCC
constexpr float kStepGain = 1.2f;          // noise in the gradients makes the plain step too short
constexpr float kUnlikeGeometry = 12.f;    // more geometric weight where the sources differ in scale, and match poorly
constexpr float kLoneSource = 0.4f;        // the share of c_pho that passes there from the second source to the best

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
struct alignas(64) Verdict {
  float cost[kMaxSources];         // match plus the geometric term
  float match[kMaxSources];        // 1 - NCC, where plain against plain is a match
  float correlation[kMaxSources];  // NCC, where plain against plain is no evidence
  float drift[kMaxSources];
  float direction[2][kMaxSources];  // how the match moves in the reference, in pixels per unit of w
  Plane plane;
  float total;  // mean cost of the best sources, so that an occluded view does not vote
};

// Fills in the homographies and directions, and starts each cost at its geometric term.
ELASTICMVS_INLINE void aim(Verdict& verdict, Warps& warps, const Window& window, const Frame& frame,
                           const Matching& matching) {
  const Sources& sources = frame.sources;
  const Plane plane = verdict.plane;
  const Seen<Lanes> here{window.x, window.y, plane.w};
  for (int first = 0; first < sources.count; first += kLanes) {
    const Link<Lanes> link = links_from(sources, first);
    for (int r = 0; r < 3; ++r) {
      const Lanes* row = link.there.row[r];
      const float scale = r == 2 ? frame.texels.step : 1.f;
      store(warps[r][0] + first, mul_add(row[3], plane.slope_x, row[0]) * scale);
      store(warps[r][1] + first, mul_add(row[3], plane.slope_y, row[1]) * scale);
      store(warps[r][2] + first, apply(row, here) * scale);
    }
    const Seen<Lanes> there = carry(link.there, here);
    const Lanes facing = facing_of(link, here, Lanes(plane.slope_x), Lanes(plane.slope_y));
    const Lanes seen = if_less(1.f / kMostForeshortening, facing, is_in_view(sources, first, there), 0.f);
    const Parallax<Lanes> parallax = parallax_at(link, here);
    const Lanes stretch = if_less(0.f, seen, Lanes(1.f) / facing, 0.f);
    store(verdict.direction[0] + first, parallax.x * stretch),
        store(verdict.direction[1] + first, parallax.y * stretch);
    Lanes cost = 0.f;
    if (sources.nodes[0].data) {
      const Lanes cells = round_trip(sources, first, link, here, there) * (1.f / frame.texels.step);
      cost = lesser(cells, Lanes(kLargestRoundTrip)) *
             (matching.geometric_weight * (1.f + kUnlikeGeometry * window.unlike_scale));
    }
    store(verdict.cost + first, if_less(0.f, seen, cost, kUnseen));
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
ELASTICMVS_FUNCTION bool judge(Verdict& verdict, const Window& window, const Frame& frame, const Matching& matching,
                               Plane plane, float limit, int patience) {
  const Sources& sources = frame.sources;
  const int voters = lesser(kVoters, sources.count);
  alignas(64) Warps warps;
  verdict.plane = plane;
  aim(verdict, warps, window, frame, matching);
  bool hopeful = limit > kWorstVote;
  if (!hopeful && Smallest<kVoters>(kWorstVote, verdict.cost, sources.count).mean(voters) >= limit) return false;

  Moments moments[kMaxSources];
  for (int s = 0; s < sources.count; ++s) {
    moments[s] = {};
    if (verdict.cost[s] == kUnseen) continue;
    moments[s] = sample_window(window, sources.texels[s], warps, s, {verdict.direction[0][s], verdict.direction[1][s]});
    if (hopeful) continue;
    hopeful = matches_within(moments[s], window, limit - verdict.cost[s]);
    if (!hopeful && --patience == 0) return false;
  }

  const float own = window.variance + window.noise;
  for (int first = 0; first < sources.count; first += kLanes) {
    Lanes sums[4];
    load_records([&](int k) { return &moments[lesser(first + k, sources.count - 1)].mean; }, sums);
    const Lanes scale = Lanes(1.f) / root((greater(sums[1] - square(sums[0]), Lanes(0.f)) + window.noise) * own);
    const Lanes geometric = load(verdict.cost + first), correlation = sums[2] * scale;
    const Lanes match = if_less(geometric, kUnseen, Lanes(1.f) - mul_add(scale, window.noise, correlation), kUnseen);
    store(verdict.correlation + first, correlation), store(verdict.match + first, match);
    store(verdict.cost + first, geometric + match), store(verdict.drift + first, sums[3] * scale * own);
  }
  verdict.total = Smallest<kVoters>(kWorstVote, verdict.cost, sources.count).mean(voters);
  return verdict.total < limit;
}

// c_pho: the mean NCC of the two best sources, beyond what a ramp explains. It is less where the texture lies to one
// side of the pixel, as it does on a plain background beside an object, and less where it says little about depth, as
// an edge along the baseline does.
ELASTICMVS_INLINE float photo_confidence(const Verdict& verdict, const Window& window, const Frame& frame,
                                         float information, float cells_per_w) {
  float first = 0, second = 0;
  for (int s = 0; s < frame.sources.count; ++s) {
    second = greater(second, lesser(first, verdict.correlation[s]));
    first = greater(first, verdict.correlation[s]);
  }
  // A close point may be seen only by the sources of the shortest baselines.
  float widest = 1e-30f;
  for (int s = 0; s < frame.sources.count; ++s)
    if (verdict.correlation[s] >= second)
      widest = greater(widest, square(verdict.direction[0][s]) + square(verdict.direction[1][s]));
  information /= lesser(square(cells_per_w), widest * square(frame.texels.per_step));
  const float ramp = kRampDoubt * ramp_share(window);
  const float second_share = frame.sources.count > 1 ? 0.5f - kLoneSource * window.unlike_scale : 0.f;
  const float correlation = first + second_share * (second - first);
  return clamp((correlation - ramp) / (1.f - ramp), 0.f, 1.f) * falloff(off_centre(window, frame) * kOffCentreFalloff) *
         information / (information + kUninformed);
}

// One Gauss-Newton step in w. A source weighs less the further its cost lies above the best ones'.
ELASTICMVS_INLINE Measurement measure(const Verdict& verdict, const Window& window, const Frame& frame,
                                      float largest_step) {
  Lanes drift = 0.f, information = 0.f;
  for (int first = 0; first < frame.sources.count; first += kLanes) {
    const Lanes match = greater(load(verdict.match + first), Lanes(0.f));
    const Lanes excess = greater(load(verdict.cost + first) - verdict.total, Lanes(0.f));
    const Lanes unexplained = mul_add(match, 2.f * (window.variance + window.noise), window.noise);
    const Lanes weight = falloff(excess * kExcessFalloff + match * kMismatchFalloff) / unexplained;
    const Lanes dx = load(verdict.direction[0] + first), dy = load(verdict.direction[1] + first);
    const Lanes curvature =
        dx * dx * window.structure[0] + dx * dy * (2.f * window.structure[1]) + dy * dy * window.structure[2];
    drift = mul_add(weight, load(verdict.drift + first), drift), information = mul_add(weight, curvature, information);
  }
  const float known = greater(sum(information), 0.f);
  const float step = clamp(kStepGain * sum(drift) / (known + 1e-30f), -largest_step, largest_step);
  const float w = moved(verdict.plane, window.texture_dx, window.texture_dy).w - step;
  return {window.x + window.texture_dx, window.y + window.texture_dy, w, known};
}

ELASTICMVS_FUNCTION void run(const ProbeJob& job, int i, int j) {
  Window window;
  Verdict verdict;
  Node& node = at(job.nodes, i, j);
  const int count = job.frame.sources.count;
  open_window(window, job.frame, job.matching, float(i) * job.nodes.step, float(j) * job.nodes.step, node.plane.w);
  judge(verdict, window, job.frame, job.matching, node.plane, INFINITY, count);
  const float cells_per_w = typical_parallax(job.frame, window.x, window.y, node.plane.w) * job.frame.texels.per_step;
  const float information = measure(verdict, window, job.frame, 0.f).information;
  node = node_of(node.plane, photo_confidence(verdict, window, job.frame, information, cells_per_w), 0.f);
  for (int s = 0; s < count; ++s) job.costs[size_t(j * job.nodes.width + i) * count + s] = verdict.match[s];
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
