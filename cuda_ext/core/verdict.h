// How well one plane explains a window in all sources: costs, view weights and c_pho.
#pragma once

#include "window.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kUnseen = 2.f;  // the cost in a source that cannot see the plane
constexpr float kMostForeshortening = 5.f;

struct Vote {
  float match;        // 1 - NCC; plain against plain is a match
  float cost;         // with the geometric term
  float correlation;  // NCC; plain against plain is no evidence
  float residual;     // variance that the match leaves unexplained
  float drift, curvature;  // their ratio is the Gauss-Newton step in w
  float parallax;
};

ELASTICMVS_INLINE Vote cast_vote(const Window& window, const Source& source, const Matching& matching, Plane plane) {
  const Vote unseen{kUnseen, kUnseen, 0.f, 1.f, 0.f, 0.f, 0.f};
  const Seen<float> there = carry(source.link.there, Seen<float>{window.x, window.y, plane.w});
  const Parallax parallax = parallax_at(source.link, window.x, window.y);
  const float facing = facing_of(source.link, Seen<float>{window.x, window.y, plane.w}, plane.slope_x, plane.slope_y);
  if (!is_in_view(source.texels, there) || facing * kMostForeshortening < 1.f) return unseen;

  float warp[3][3];
  for (int r = 0; r < 3; ++r) {
    const float* row = source.link.there.row[r];
    const float scale = r == 2 ? source.texels.step : 1.f;
    warp[r][0] = (row[0] + row[3] * plane.slope_x) * scale;
    warp[r][1] = (row[1] + row[3] * plane.slope_y) * scale;
    warp[r][2] = (row[0] * window.x + row[1] * window.y + row[2] + row[3] * plane.w) * scale;
  }
  const Parallax direction{parallax.x / facing, parallax.y / facing};
  const Moments moments = sample_window(window, source.texels, warp, direction);
  const float own = window.variance + window.noise;
  const float other = greater(moments.mean_square - square(moments.mean), 0.f) + window.noise;
  const float scale = 1.f / sqrtf(own * other);

  Vote vote;
  vote.correlation = moments.covariance * scale;
  vote.cost = vote.match = 1.f - vote.correlation - window.noise * scale;
  vote.residual = 2.f * own * greater(vote.match, 0.f) + window.noise;
  vote.drift = moments.drift * own * scale;
  vote.curvature = window.structure[0] * square(direction.x) + 2.f * window.structure[1] * direction.x * direction.y +
                   window.structure[2] * square(direction.y);
  vote.parallax = sqrtf(square(direction.x) + square(direction.y));
  if (source.nodes.data) {
    const RoundTrip trip = round_trip(source, window.x, window.y, there);
    vote.cost += matching.geometric_weight * lesser(trip.error / source.texels.step, matching.tune[0]);
  }
  return vote;
}

// Keeps the `count` smallest values that it is given, in order.
template <int kCapacity>
struct Smallest {
  float values[kCapacity];
  ELASTICMVS_INLINE explicit Smallest(float ceiling) {
    for (float& value : values) value = ceiling;
  }
  ELASTICMVS_INLINE void add(float value) {
    for (float& kept : values) {
      const float larger = greater(value, kept);
      kept = lesser(value, kept), value = larger;
    }
  }
  ELASTICMVS_INLINE float mean(int count) const {
    float total = 0;
    for (int k = 0; k < count; ++k) total += values[k];
    return total / float(count);
  }
};

struct Verdict {
  Plane plane;
  float cost;  // mean over the best sources, so that an occluded view does not vote
  Vote votes[kMaxSources];
};

// Stops early, and returns false, once the first `patience` sources that see it all cost over `limit`.
ELASTICMVS_FUNCTION bool judge(Verdict& verdict, const Window& window, const Frame& frame, const Matching& matching,
                               Plane plane, float limit, int patience) {
  Smallest<kMaxVoters> best(matching.tune[1]);
  int seen = 0;
  for (int s = 0; s < frame.source_count; ++s) {
    const Vote& vote = verdict.votes[s] = cast_vote(window, frame.sources[s], matching, plane);
    best.add(vote.cost);
    seen += vote.cost != kUnseen;
    if (seen == patience && best.values[0] >= limit) return false;
  }
  verdict.plane = plane;
  verdict.cost = best.mean(lesser(matching.voters, frame.source_count));
  return verdict.cost < limit;
}

// c_pho: the mean NCC of the two best sources.
ELASTICMVS_INLINE float photo_confidence(const Verdict& verdict, int source_count) {
  Smallest<2> best(0.f);
  for (int s = 0; s < source_count; ++s) best.add(-verdict.votes[s].correlation);
  return lesser(-best.mean(lesser(2, source_count)), 1.f);
}

// One Gauss-Newton step in w. A source weighs less the further its cost lies above the best ones'.
ELASTICMVS_INLINE Measurement measure(const Verdict& verdict, const Window& window, const Frame& frame,
                                      const Matching& matching, float largest_step) {
  float drift = 0, information = 0;
  for (int s = 0; s < frame.source_count; ++s) {
    const Vote& vote = verdict.votes[s];
    const float weight = falloff(greater(vote.cost - verdict.cost, 0.f) * matching.tune[2] + vote.match * matching.tune[3]) / vote.residual;
    drift += weight * vote.drift, information += weight * vote.curvature;
  }
  const float step = clamp(matching.tune[4] * drift / (information + 1e-30f), -largest_step, largest_step);
  const float w = moved(verdict.plane, window.texture_dx, window.texture_dy).w - step;
  return {window.x + window.texture_dx, window.y + window.texture_dy, w, information};
}

ELASTICMVS_FUNCTION void run(const ProbeJob& job, int i, int j) {
  Window window;
  Verdict verdict;
  Node& node = at(job.nodes, i, j);
  const int count = job.frame.source_count;
  open_window(window, job.frame, job.matching, float(i) * job.nodes.step, float(j) * job.nodes.step);
  judge(verdict, window, job.frame, job.matching, node.plane, INFINITY, count);
  node.photo = photo_confidence(verdict, count);
  for (int s = 0; s < count; ++s) job.costs[size_t(j * job.nodes.width + i) * count + s] = verdict.votes[s].match;
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
