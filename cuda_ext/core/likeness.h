// How alike two pixels are, in colour and in part.
#pragma once

#include "basics.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kPerPartUnit = 1.f / (127.f * 127.f);

// Close to exp(-t), and zero from t = 8.
template <class T>
ELASTICMVS_INLINE T falloff(T t) {
  return square(square(square(greater(T(1.f) - t * 0.125f, T(0.f)))));
}

ELASTICMVS_INLINE bool is_masked(Colour colour) { return colour.channels >> 24 == 0; }

// Summed over the channels. The fourth keeps masked pixels out of every window.
ELASTICMVS_INLINE float colour_distance(Colour a, Colour b) { return float(sum_of_byte_gaps(a.channels, b.channels)); }

ELASTICMVS_INLINE Lanes colour_distance(const Map<const Colour>& colours, Words cells, Colour b) {
  return sum_of_byte_gaps(gather_words(colours.data, cells), b.channels);
}

// Squared distance between two unit vectors.
ELASTICMVS_INLINE float part_distance(Part a, Part b) { return float(sum_of_squared_byte_gaps(a, b)) * kPerPartUnit; }

// To the parts of records that are kWords long.
template <int kWords = 2>
ELASTICMVS_INLINE Lanes part_distance(const Part* first, Words cells, Part b) {
  return (sum_of_squared_byte_gaps(gather_words<kWords>(first->halves, cells), b.halves[0]) +
          sum_of_squared_byte_gaps(gather_words<kWords>(first->halves + 1, cells), b.halves[1])) *
         kPerPartUnit;
}

// A pixel's colour and part. Without parts, all pixels are of one part.
struct Look {
  Colour colour;
  Part part;
};

ELASTICMVS_INLINE Look look_at(const Frame& frame, float x, float y) {
  const int i = nearest_column(frame.colours, x), j = nearest_row(frame.colours, y);
  return {at(frame.colours, i, j), frame.parts.data ? at(frame.parts, i, j) : Part{}};
}

// The largest squared part distance to the four pixels that lie `margin` away.
ELASTICMVS_INLINE float part_spread(const Map<const Part>& parts, float x, float y, float margin) {
  const Part part = nearest(parts, x, y);
  float farthest = 0;
  for (int side = 0; side < 4; ++side) {
    const float offset = side & 1 ? margin : -margin;
    const Part beside = nearest(parts, x + (side & 2 ? 0 : offset), y + (side & 2 ? offset : 0));
    farthest = greater(farthest, part_distance(part, beside));
  }
  return farthest;
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
