// Where a plane lands in the source views, worked out for kLanes sources at a time.
#pragma once

#include "geometry.h"

namespace elasticmvs::ELASTICMVS_TARGET {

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

// Forward-backward reprojection error in pixels: from `here` to `there`, onto the source's own plane, and back.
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
  return root(square(back.x - here.x) + square(back.y - here.y));
}

// Root mean square over the sources: turns a difference of inverse depth into pixels.
ELASTICMVS_INLINE float typical_parallax(const Frame& frame, float x, float y) {
  const float* terms = frame.sources.parallax;
  return sqrtf(greater(terms[0] * (x * x + y * y) + terms[1] * x + terms[2] * y + terms[3], 1e-4f * terms[3] + 1e-24f));
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
