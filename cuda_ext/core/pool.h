// Refits each node's plane to the measurements around it. This gives sub-pixel depth and normals
// without sampling a photo again: it is the least-squares solution for one large window.
#pragma once

#include "plane_fit.h"
#include "sources.h"
#include "window.h"

namespace elasticmvs::ELASTICMVS_TARGET {

// Depth is in cells of disparity here, and information in 1 / cell^2.
constexpr float kWantedSpread = 2.f;  // the pattern's scale, in cells, at an information of 1
constexpr float kWidestSpread = 3.f;
constexpr float kErrorFloor = 0.02f;      // variance that no amount of texture removes
constexpr float kResidualFalloff = 1.5f;  // of a measurement's weight, per squared cell off the plane
constexpr float kPoolColourSigma = 15.f;
constexpr float kPoolPartFalloff = 3.f;  // per squared part distance
constexpr float kDepthPrior = 0.1f;
constexpr float kSlopePrior = 1.f;
constexpr float kStiffness = 0.2f;  // more prior on the slopes per data, so that points on a line do not tip the plane
constexpr float kGuideInformation = 4.f;  // of a part's plane at full strength
constexpr float kGuideSpan = 50.f;        // squared cells; turns that into information on the slopes
constexpr float kGuideFalloff = 0.5f;     // of it, per squared cell between the two planes

ELASTICMVS_FUNCTION void run(const PoolJob& job, int i, int j) {
  const Frame& frame = job.frame;
  const Map<const Measurement>& measurements = job.measurements;
  const float x = float(i) * job.nodes.step, y = float(j) * job.nodes.step, cell = frame.texels.step;
  const float cells_per_w = typical_parallax(frame, x, y, at(job.nodes, i, j).plane.w) / cell,
              to_cells = 1.f / square(cells_per_w);
  const float cells_per_node = job.nodes.step / cell, slope_scale = cells_per_w * cell;
  const Look centre = look_at(frame, x, y);
  Plane& plane = at(job.nodes, i, j).plane;

  // The less its own window knows, the further a node looks.
  const float own = at(measurements, i, j).information * to_cells;
  const float spread = clamp(kWantedSpread / sqrtf(own + 1e-6f), 1.f, kWidestSpread) / cells_per_node;
  PlaneSums<Lanes> points;
  for (int k = 0; k < kSamples; k += kLanes) {
    const Words column =
        truncate(clamp<Lanes>(mul_add(pattern(0, k), spread, float(i) + 0.5f), 0.f, float(measurements.width - 1)));
    const Words row =
        truncate(clamp<Lanes>(mul_add(pattern(1, k), spread, float(j) + 0.5f), 0.f, float(measurements.height - 1)));
    Lanes measured[4];
    gather_records(measurements.data, cell_index(column, row, measurements.width), measured);
    const Words u = truncate(lesser(to_float(column) * cells_per_node, Lanes(float(frame.colours.width - 1))));
    const Words v = truncate(lesser(to_float(row) * cells_per_node, Lanes(float(frame.colours.height - 1))));
    const Words cells = cell_index(u, v, frame.colours.width);
    Lanes unlike = colour_distance(frame.colours, cells, centre.colour) * (1.f / kPoolColourSigma);
    if (frame.parts.data)
      unlike = mul_add(part_distance(frame.parts.data, cells, centre.part), kPoolPartFalloff, unlike);
    const Lanes dx = measured[0] - x, dy = measured[1] - y;
    const Lanes residual =
        (measured[2] - mul_add(dx, plane.slope_x, mul_add(dy, plane.slope_y, plane.w))) * cells_per_w;
    const Lanes information = measured[3] * to_cells;
    const Lanes weight = information / mul_add(information, kErrorFloor, 1.f) *
                         falloff(mul_add(residual * residual, kResidualFalloff, unlike));
    add_points(points, weight, dx * (1.f / cell), dy * (1.f / cell), residual);
  }

  PlaneSums<float> sums = add_up(points);
  add_prior(sums, {}, kDepthPrior, kSlopePrior + kStiffness * sums.n);
  if (job.guides.data) {
    const Guide& guide = at(job.guides, i, j);
    const Plane towards{(guide.plane.w - plane.w) * cells_per_w, (guide.plane.slope_x - plane.slope_x) * slope_scale,
                        (guide.plane.slope_y - plane.slope_y) * slope_scale};
    const float information = kGuideInformation * guide.strength * falloff(square(towards.w) * kGuideFalloff);
    add_prior(sums, towards, information, information * kGuideSpan);
  }
  const Plane change = solve(sums).plane;
  const Plane refitted{plane.w + change.w / cells_per_w, plane.slope_x + change.slope_x / slope_scale,
                       plane.slope_y + change.slope_y / slope_scale};
  if (is_allowed(refitted, frame)) plane = refitted;
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
