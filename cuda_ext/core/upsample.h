// Edge-aware upsampling of planes and embeddings: each cell follows the coarse neighbour of the closest appearance.
#pragma once

#include "affinity.h"
#include "sources.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kColourPerEmbedding = 100.f;  // colour levels that weigh as much as a squared embedding distance of 1

// The one, two or four coarse cells around a pixel.
struct Parents {
  int left, right, top, bottom;

  template <class T>
  ELASTICMVS_INLINE Parents(const Map<T>& coarse, float x, float y) {
    left = lesser(int(x / coarse.step), coarse.width - 1), top = lesser(int(y / coarse.step), coarse.height - 1);
    right = lesser(left + (float(left) * coarse.step < x), coarse.width - 1);
    bottom = lesser(top + (float(top) * coarse.step < y), coarse.height - 1);
  }

  ELASTICMVS_INLINE bool is_single() const { return left == right && top == bottom; }

  // Calls visit(column, row) for each.
  template <class Visit>
  ELASTICMVS_INLINE void for_each(Visit visit) const {
    for (int row = top; row <= bottom; ++row)
      for (int column = left; column <= right; ++column) visit(column, row);
  }
};

// The plane is blended with those of the other neighbours on the same surface.
ELASTICMVS_FUNCTION void run(const UpsamplePlanesJob& job, int i, int j) {
  const Frame& frame = job.frame;
  const float x = float(i) * job.nodes.step, y = float(j) * job.nodes.step;
  const auto carried = [&](int column, int row) {
    const Node& parent = at(job.coarse, column, row);
    const Plane plane = moved(parent.plane, x - float(column) * job.coarse.step, y - float(row) * job.coarse.step);
    Node child = parent;
    if (is_allowed(plane, frame)) child.plane = plane;
    return child;
  };
  const Parents around(job.coarse, x, y);
  if (around.is_single()) return void(at(job.nodes, i, j) = carried(around.left, around.top));

  const Appearance own = appearance_at(frame, x, y);
  Node parents[4];
  int count = 0, leader = 0;
  float least_difference = INFINITY;
  around.for_each([&](int column, int row) {
    const Appearance appearance = appearance_at(frame, float(column) * job.coarse.step, float(row) * job.coarse.step);
    const float difference = colour_distance(own.colour, appearance.colour) +
                             kColourPerEmbedding * embedding_distance(own.embedding, appearance.embedding);
    if (difference < least_difference) least_difference = difference, leader = count;
    parents[count++] = carried(column, row);
  });

  const float one_cell = frame.texels.step / typical_parallax(frame, x, y, parents[leader].plane.w);
  PlaneMean mean;
  float photometric = 0, confidence = 0, probability = 0;
  for (int k = 0; k < count; ++k)
    if (fabsf(parents[k].plane.w - parents[leader].plane.w) <= one_cell)
      mean.add(parents[k].plane, 1.f), photometric += share_of(parents[k].photometric),
          confidence += share_of(parents[k].confidence), probability += share_of(parents[k].probability);
  at(job.nodes, i, j) = {mean.plane(), byte_of(photometric / mean.weight), byte_of(confidence / mean.weight),
                         byte_of(probability / mean.weight), parents[leader].prior};
}

ELASTICMVS_FUNCTION void run(const UpsampleEmbeddingJob& job, int i, int j) {
  const Parents around(job.coarse, float(i) * job.embedding.step, float(j) * job.embedding.step);
  if (around.is_single()) return void(at(job.embedding, i, j) = at(job.coarse, around.left, around.top));

  // Which one wins cannot be predicted, so its place rides in the low bits of the colour difference.
  const Colour own = at(job.colours, i, j);
  const int columns[2] = {nearest_column(job.colours, float(around.left) * job.coarse.step),
                          nearest_column(job.colours, float(around.right) * job.coarse.step)};
  const int rows[2] = {nearest_row(job.colours, float(around.top) * job.coarse.step),
                       nearest_row(job.colours, float(around.bottom) * job.coarse.step)};
  int best = INT32_MAX;
  for (int k = 0; k < 4; ++k)
    best =
        lesser(best, sum_of_byte_gaps(own.channels, at(job.colours, columns[k & 1], rows[k >> 1]).channels) << 2 | k);
  at(job.embedding, i, j) =
      at(job.coarse, best & 1 ? around.right : around.left, best & 2 ? around.bottom : around.top);
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
