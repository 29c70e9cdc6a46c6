// Edge-aware upsampling of planes and embeddings: each cell follows the coarse neighbour of the closest appearance.
#pragma once

#include "affinity.h"
#include "sources.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kColourPerEmbedding = 100.f;  // colour levels that weigh as much as a squared embedding distance of 1

// Calls visit(column, row) for the one, two or four cells around a pixel.
template <class T, class Visit>
ELASTICMVS_INLINE void for_parents(const Map<T>& coarse, float x, float y, Visit visit) {
  const int left = lesser(int(x / coarse.step), coarse.width - 1),
            top = lesser(int(y / coarse.step), coarse.height - 1);
  const int right = lesser(left + (float(left) * coarse.step < x), coarse.width - 1);
  const int bottom = lesser(top + (float(top) * coarse.step < y), coarse.height - 1);
  for (int row = top; row <= bottom; ++row)
    for (int column = left; column <= right; ++column) visit(column, row);
}

// The plane is blended with those of the other neighbours on the same surface.
ELASTICMVS_FUNCTION void run(const UpsamplePlanesJob& job, int i, int j) {
  const Frame& frame = job.frame;
  const float x = float(i) * job.nodes.step, y = float(j) * job.nodes.step;
  const Appearance own = appearance_at(frame, x, y);
  Node parents[4];
  int count = 0, leader = 0;
  float least_difference = INFINITY;
  for_parents(job.coarse, x, y, [&](int column, int row) {
    const float from_x = float(column) * job.coarse.step, from_y = float(row) * job.coarse.step;
    const Node& parent = at(job.coarse, column, row);
    const Plane plane = moved(parent.plane, x - from_x, y - from_y);
    const Appearance appearance = appearance_at(frame, from_x, from_y);
    const float difference = colour_distance(own.colour, appearance.colour) +
                             kColourPerEmbedding * embedding_distance(own.embedding, appearance.embedding);
    if (difference < least_difference) least_difference = difference, leader = count;
    parents[count++] = {is_allowed(plane, frame) ? plane : parent.plane, parent.photometric, parent.best_photometric};
  });

  const float one_cell = frame.texels.step / typical_parallax(frame, x, y, parents[leader].plane.w);
  PlaneMean mean;
  float photometric = 0, best_photometric = 0;
  for (int k = 0; k < count; ++k)
    if (fabsf(parents[k].plane.w - parents[leader].plane.w) <= one_cell)
      mean.add(parents[k].plane, 1.f), photometric += photometric_of(parents[k]),
          best_photometric += best_photometric_of(parents[k]);
  at(job.nodes, i, j) = node_of(mean.plane(), photometric / mean.weight, best_photometric / mean.weight);
}

ELASTICMVS_FUNCTION void run(const UpsampleEmbeddingJob& job, int i, int j) {
  const Colour own = at(job.colours, i, j);
  float least_difference = INFINITY;
  for_parents(job.coarse, float(i) * job.embedding.step, float(j) * job.embedding.step, [&](int column, int row) {
    const float difference =
        colour_distance(own, nearest(job.colours, float(column) * job.coarse.step, float(row) * job.coarse.step));
    if (difference < least_difference)
      least_difference = difference, at(job.embedding, i, j) = at(job.coarse, column, row);
  });
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
