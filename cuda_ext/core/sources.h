// Projection into the source views and geometric consistency, for kLanes sources at a time.
#pragma once

#include "geometry.h"

namespace elasticmvs::ELASTICMVS_TARGET {

// Pixels of the coarser view per pixel of the reference, along the epipolar line, where a source sees a point at
// `scale` times its size in the reference.
ELASTICMVS_INLINE Lanes resolution_ratio(Lanes scale) { return clamp<Lanes>(square(scale), kMinResolutionRatio, 1.f); }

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
ELASTICMVS_INLINE Lanes is_in_view(const Sources& sources, int first, ImagePoint<Lanes> point) {
  const Lanes to_right = load(sources.last_x + first) - point.x, to_bottom = load(sources.last_y + first) - point.y;
  const Lanes margin = lesser(lesser(to_right, to_bottom), lesser(point.x, point.y));
  return if_less(0.f, point.w, if_less(-1e-3f, margin, 1.f, 0.f), 0.f);
}

// The sources' nodes nearest to a point of each.
struct SourceNodes {
  Lanes w;       // of their planes at the point
  Lanes shares;  // their four bytes, as they lie in memory
};

ELASTICMVS_INLINE SourceNodes nodes_at(const Sources& sources, int first, ImagePoint<Lanes> there) {
  const float step = sources.nodes[0].step;
  const Lanes width = load(sources.node_columns + first), height = load(sources.node_rows + first);
  const Lanes i = to_float(truncate(clamp<Lanes>(mul_add(there.x, 1.f / step, 0.5f), 0.f, width - 1.f)));
  const Lanes j = to_float(truncate(clamp<Lanes>(mul_add(there.y, 1.f / step, 0.5f), 0.f, height - 1.f)));
  int32_t column[kLanes], row[kLanes];
  store(column, truncate(i)), store(row, truncate(j));
  keep_in_memory(column), keep_in_memory(row);
  Lanes fields[4];
  load_records([&](int k) { return &at(sources.nodes[first + k], column[k], row[k]).plane.w; }, fields);
  return {fields[0] + fields[1] * (there.x - i * step) + fields[2] * (there.y - j * step), fields[3]};
}

// A plane that source s holds at its pixel (their_x, their_y), as the reference would hold it at (x, y).
ELASTICMVS_INLINE Plane plane_in_reference(const Sources& sources, int s, Plane plane, float their_x, float their_y,
                                           float x, float y) {
  const auto& row = sources.link.there.row;
  const Vec3 terms{plane.slope_x, plane.slope_y, moved(plane, -their_x, -their_y).w};
  const auto column = [&](int c) { return dot(terms, {row[0][c][s], row[1][c][s], row[2][c][s]}); };
  const float stretch = 1.f / (1.f - column(3));
  return moved({column(2) * stretch, column(0) * stretch, column(1) * stretch}, x, y);
}

// Forward-backward reprojection error: from `here` to `there`, onto the source's own plane, and back. It is in pixels
// of the coarser view.
ELASTICMVS_INLINE Lanes reprojection_error(const Sources& sources, int first, const Link<Lanes>& link,
                                           ImagePoint<Lanes> here, ImagePoint<Lanes> there) {
  const Lanes w = nodes_at(sources, first, there).w;
  const ImagePoint<Lanes> back = transfer_point(link.back, ImagePoint<Lanes>{there.x, there.y, w});
  return root(square(back.x - here.x) + square(back.y - here.y)) *
         resolution_ratio(load(sources.zoom + first) * there.w / here.w);
}

// Mean over the sources of (baseline along the optical axis / depth)^2.
ELASTICMVS_INLINE float scale_spread(const Frame& frame, float w) { return frame.sources.parallax[0] * w * w; }

// s^2 / (s^2 + kHalfSpread^2) for s = scale_spread: near 0 for sideways baselines, and near 1 under forward motion.
ELASTICMVS_INLINE float scale_mismatch(const Frame& frame, float w) {
  const float spread = square(scale_spread(frame, w));
  return spread / (spread + square(kHalfSpread));
}

// Pixels of disparity per unit of w, as the root mean square over the sources. It is lowered under forward motion,
// where the coarser view limits the resolution.
ELASTICMVS_INLINE float typical_parallax(const Frame& frame, float x, float y, float w) {
  const float* terms = frame.sources.parallax;
  return sqrtf(greater(terms[0] * (x * x + y * y) + terms[1] * x + terms[2] * y + terms[3], 1e-4f * terms[3] + 1e-24f) /
               (1.f + kSpreadWeight * scale_spread(frame, w)));
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
