// The elastic window across the pyramid. Faint texture that drowns in noise at full size shows at a coarser level,
// whose window is wider. If that window lay within a node's part, the node keeps its match while it keeps its plane.
#pragma once

#include "candidates.h"
#include "window.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kInherited = 0.97f;    // share that outlasts a sweep
constexpr float kAboveAround = 1.1f;   // how far it may exceed that of the nodes around
constexpr float kMovedFalloff = 0.5f;  // of it, per squared cell that the plane moves
constexpr float kPlainGrey = 3.f;      // standard deviation above which a window speaks for itself
constexpr float kUnlikeGrey = 15.f;    // more of that, where the sources differ in scale
constexpr float kWindowRadius = 6.f;   // cells
constexpr float kSamePart = 0.1f;      // squared part distance that costs nothing within that radius
constexpr float kOtherPartFalloff = 5.f;
constexpr float kNoiseOffCentre = 2.f;    // squared cells; noise alone puts a window's texture so far to one side
constexpr float kSidewaysFalloff = 0.2f;  // beyond that, the window matched something beside the pixel

// A lucky match is a small patch, and a real one is wide. The distance is odd, so these nodes are not being updated.
ELASTICMVS_INLINE float best_photo_around(const Map<Node>& nodes, const Site& site) {
  constexpr int kDistance = 5;
  float total = 0, count = 1e-6f;
  for (int side = 0; side < 4; ++side) {
    const int offset = side & 1 ? kDistance : -kDistance;
    const int i = site.i + (side & 2 ? 0 : offset), j = site.j + (side & 2 ? offset : 0);
    if (contains(nodes, i, j)) total += best_photo_of(at(nodes, i, j)), count += 1.f;
  }
  return total / count;
}

ELASTICMVS_INLINE float beyond(float value, float allowed) { return greater(value - allowed, 0.f); }

// What a node keeps of its earlier matches on the plane `now`.
ELASTICMVS_INLINE float inherited_photo(const SweepJob& job, const Site& site, const Window& window, Plane now) {
  const Node& before = at(job.nodes, site.i, site.j);
  const float texture = window.variance * square(kGreyPerTexel / (kPlainGrey + kUnlikeGrey * window.unlike_scale));
  return lesser(best_photo_of(before), kAboveAround * best_photo_around(job.nodes, site)) * kInherited *
         falloff(beyond(texture, 1.f) + square(separation(now, before.plane, site)) * kMovedFalloff);
}

// A node's `best_photo` after a sweep gave it the plane `now`, of c_pho `photo`.
ELASTICMVS_INLINE float best_photo(const SweepJob& job, const Site& site, const Window& window, Plane now,
                                   float photo) {
  const Frame& frame = job.frame;
  if (!frame.parts.data) return 0.f;
  if (frame.sources.nodes[0].data) photo = greater(photo, inherited_photo(job, site, window, now));
  const float spread = part_spread(frame.parts, site.x, site.y, kWindowRadius * frame.texels.step);
  return photo * falloff(beyond(spread, kSamePart) * kOtherPartFalloff +
                         beyond(off_centre(window, frame), kNoiseOffCentre) * kSidewaysFalloff);
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
