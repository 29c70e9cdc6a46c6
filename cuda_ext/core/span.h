// Jobs with no branch per pixel take kLanes adjacent cells of a row in one call.
#pragma once

#include "plane_fit.h"

namespace elasticmvs::ELASTICMVS_TARGET {

alignas(64) static const float kHostLaneNumbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

ELASTICMVS_INLINE Lanes lane_numbers() {
#ifdef __CUDA_ARCH__
  return 0.f;
#else
  return load(kHostLaneNumbers);
#endif
}

// Lanes past the row's end repeat its last cell.
struct Span {
  int first, row, count;
  Lanes x;  // columns
  Words cell;

  ELASTICMVS_INLINE Span(int span, int j, int width)
      : first(span * kLanes),
        row(j),
        count(lesser(kLanes, width - first)),
        x(lesser(lane_numbers() + float(first), Lanes(float(width - 1)))),
        cell(cell_index(truncate(x), truncate(Lanes(float(j))), width)) {}

  // Each record takes one float from each of the `fields`.
  template <class Record, class... Fields>
  ELASTICMVS_INLINE void write(const Map<Record>& map, Fields... fields) const {
    constexpr int kFields = sizeof...(Fields);
    static_assert(sizeof(Record) == kFields * sizeof(float));
    const Lanes given[kFields] = {fields...};
    float* to = reinterpret_cast<float*>(&at(map, first, row));
    if (kFields == 1 && count == kLanes) return store(to, given[0]);
    float spilled[kFields][kLanes];
    for (int n = 0; n < kFields; ++n) store(spilled[n], given[n]);
    for (int k = 0; k < count; ++k)
      for (int n = 0; n < kFields; ++n) to[k * kFields + n] = spilled[n][k];
  }
};

// The nodes of a span, or those (di, dj) from them, with their pixels.
struct SpanNodes {
  Lanes x, y, w, slope_x, slope_y;
  Lanes shares;  // their four bytes, as they lie in memory

  ELASTICMVS_INLINE SpanNodes(const Map<const Node>& nodes, const Span& span, int di = 0, int dj = 0) {
    const int first = span.first + di, row = clamp(span.row + dj, 0, nodes.height - 1);
    const Lanes columns = clamp<Lanes>(span.x + float(di), 0.f, float(nodes.width - 1));
    const Node* line = &at(nodes, 0, row);
    Lanes fields[4];
    if (span.count == kLanes && first >= 0 && first + kLanes <= nodes.width)
      load_records([&](int k) { return &line[first + k].plane.w; }, fields);
    else
      gather_records(line, truncate(columns), fields);
    x = columns * nodes.step, y = float(row) * nodes.step;
    w = fields[0], slope_x = fields[1], slope_y = fields[2], shares = fields[3];
  }
};

// Byte `kByte` of the last field of nodes, from 0 to 1.
template <int kByte>
ELASTICMVS_INLINE Lanes share_in(Lanes field) {
  return bit_field<8 * kByte, 8>(bits_of(field)) * (1.f / kFullShare);
}

// The last field of nodes, from their four shares.
ELASTICMVS_INLINE Lanes packed_shares(Lanes first, Lanes second, Lanes third, Lanes fourth) {
  const auto byte = [](Lanes share) { return truncate(mul_add(clamp<Lanes>(share, 0.f, 1.f), kFullShare, 0.5f)); };
  return from_bits(joined_bytes(byte(first), byte(second), byte(third), byte(fourth)));
}

// The cells of a map that are nearest to pixels.
template <class T>
ELASTICMVS_INLINE Words nearest_cells(const Map<T>& map, Lanes x, Lanes y) {
  return cell_index(truncate(clamp<Lanes>(mul_add(x, map.per_step, 0.5f), 0.f, float(map.width - 1))),
                    truncate(clamp<Lanes>(mul_add(y, map.per_step, 0.5f), 0.f, float(map.height - 1))), map.width);
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
