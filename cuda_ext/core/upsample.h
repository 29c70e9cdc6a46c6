// Planes for a finer grid: each node follows the coarse neighbour that looks most like it, blended
// with those that lie on the same surface.
#pragma once

#include "sources.h"
#include "window.h"

namespace elasticmvs::ELASTICMVS_TARGET {

ELASTICMVS_FUNCTION void run(const UpsampleJob& job, int i, int j) {
  const Frame& frame = job.frame;
  const Map<const Node>& coarse = job.coarse;
  const float x = float(i) * job.nodes.step, y = float(j) * job.nodes.step;
  const int left = lesser(int(x / coarse.step), coarse.width - 1),
            top = lesser(int(y / coarse.step), coarse.height - 1);
  const int right = lesser(left + (float(left) * coarse.step < x), coarse.width - 1);
  const int bottom = lesser(top + (float(top) * coarse.step < y), coarse.height - 1);
  const Colour own = nearest(frame.colours, x, y);

  Node parents[4];
  int count = 0, leader = 0;
  float least_difference = INFINITY;
  for (int row = top; row <= bottom; ++row)
    for (int column = left; column <= right; ++column, ++count) {
      const float from_x = float(column) * coarse.step, from_y = float(row) * coarse.step;
      const Node& parent = at(coarse, column, row);
      parents[count] = {moved(parent.plane, x - from_x, y - from_y), parent.photo};
      if (!is_allowed(parents[count].plane, frame)) parents[count] = parent;
      const float difference = colour_distance(own, nearest(frame.colours, from_x, from_y));
      if (difference < least_difference) least_difference = difference, leader = count;
    }

  const float one_cell = frame.texels.step / typical_parallax(frame, x, y);
  float w = 0, slope_x = 0, slope_y = 0, photo = 0, total = 0;
  for (int k = 0; k < count; ++k) {
    const Plane& plane = parents[k].plane;
    if (fabsf(plane.w - parents[leader].plane.w) > one_cell) continue;
    w += plane.w, slope_x += plane.slope_x, slope_y += plane.slope_y, photo += parents[k].photo, total += 1.f;
  }
  const float scale = 1.f / total;
  at(job.nodes, i, j) = {{w * scale, slope_x * scale, slope_y * scale}, photo * scale};
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
