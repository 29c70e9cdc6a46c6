// Where a plane lands in the source views, worked out for kLanes sources at a time.
#pragma once

#include "geometry.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kLeastShrink = 0.15f;
constexpr float kSpreadWeight = 8.f;  // by which the sources' spread in scale lowers the squared parallax
constexpr float kHalfSpread = 0.4f;   // the spread at which `unlike_scale` is a half

// A view that sees a point at `scale` times the reference's size is the coarser of the two if that is under 1.
// Along the epipolar line, a pixel of the reference is this many of the coarser view's.
ELASTICMVS_INLINE Lanes shrink_at(Lanes scale) { return clamp<Lanes>(square(scale), kLeastShrink, 1.f); }

ELASTICMVS_INLINE Link<Lanes> links_from(const Sources& sources, int first) {
  Link<Lanes> link;
  for (int r = 0; r < 3; ++r)
    for (int c = 0; c < 4; ++c) {
      link.there.row[r][c] = load(sources.link.there.row[r][c] + first);
      link.back.row[r][c] = load(sources.link.back.row[r][c] + first);
    }
  return link;
}

// 1 or 0; always 0 in the lanes past the last source.
ELASTICMVS_INLINE Lanes is_in_view(const Sources& sources, int first, Seen<Lanes> point) {
  const Lanes to_right = load(sources.last_x + first) - point.x, to_bottom = load(sources.last_y + first) - point.y;
  const Lanes margin = lesser(lesser(to_right, to_bottom), lesser(point.x, point.y));
  return if_less(0.f, point.w, if_less(-1e-3f, margin, 1.f, 0.f), 0.f);
}

// Forward-backward reprojection error: from `here` to `there`, onto the source's own plane, and back. It is in pixels
// of the coarser view.
ELASTICMVS_INLINE Lanes round_trip(const Sources& sources, int first, const Link<Lanes>& link, Seen<Lanes> here,
                                   Seen<Lanes> there) {
  const float step = sources.nodes[0].step;
  const Lanes width = load(sources.node_columns + first), height = load(sources.node_rows + first);
  const Lanes i = to_float(truncate(clamp<Lanes>(mul_add(there.x, 1.f / step, 0.5f), 0.f, width - 1.f)));
  const Lanes j = to_float(truncate(clamp<Lanes>(mul_add(there.y, 1.f / step, 0.5f), 0.f, height - 1.f)));
  int32_t column[kLanes], row[kLanes];
  store(column, truncate(i)), store(row, truncate(j));
  keep_in_memory(column), keep_in_memory(row);
  Lanes plane[4];
  load_records([&](int k) { return &at(sources.nodes[first + k], column[k], row[k]).plane.w; }, plane);
  const Lanes w = plane[0] + plane[1] * (there.x - i * step) + plane[2] * (there.y - j * step);
  const Seen<Lanes> back = carry(link.back, Seen<Lanes>{there.x, there.y, w});
  return root(square(back.x - here.x) + square(back.y - here.y)) *
         shrink_at(load(sources.zoom + first) * there.w / here.w);
}

// The mean square of the sources' steps forward or back, over the squared depth.
ELASTICMVS_INLINE float scale_spread(const Frame& frame, float w) { return frame.sources.parallax[0] * w * w; }

// Near 0 where the sources stand beside the reference, and near 1 where they see the point at other sizes, as in a
// walk.
ELASTICMVS_INLINE float unlike_scale(const Frame& frame, float w) {
  const float spread = square(scale_spread(frame, w));
  return spread / (spread + square(kHalfSpread));
}

// Root mean square over the sources: turns a difference of inverse depth into pixels. Sources far ahead or behind
// resolve less than their baseline promises.
ELASTICMVS_INLINE float typical_parallax(const Frame& frame, float x, float y, float w) {
  const float* terms = frame.sources.parallax;
  return sqrtf(greater(terms[0] * (x * x + y * y) + terms[1] * x + terms[2] * y + terms[3], 1e-4f * terms[3] + 1e-24f) /
               (1.f + kSpreadWeight * scale_spread(frame, w)));
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
