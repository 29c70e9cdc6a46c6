// Refits each node's plane to the measurements around it. This gives sub-pixel depth and normals
// without sampling a photo again: it is the least-squares solution for one large window.
#pragma once

#include "sources.h"
#include "window.h"

namespace elasticmvs::ELASTICMVS_TARGET {

// Depth is in cells of disparity here, and information in 1 / cell^2.
constexpr float kWantedSpread = 2.f;  // the pattern's scale, in cells, at an information of 1
constexpr float kWidestSpread = 3.f;
constexpr float kErrorFloor = 0.02f;      // variance that no amount of texture removes
constexpr float kResidualFalloff = 0.5f;  // of a measurement's weight, per squared cell off the plane
constexpr float kPoolColourSigma = 15.f;
constexpr float kDepthPrior = 0.1f;
constexpr float kSlopePrior = 1.f;
constexpr float kStiffness = 0.2f;

// Weighted least squares for r = a + b dx + c dy.
struct PlaneFit {
  Lanes n = 0.f, x = 0.f, y = 0.f, xx = 0.f, xy = 0.f, yy = 0.f, r = 0.f, rx = 0.f, ry = 0.f;

  ELASTICMVS_INLINE void add(Lanes weight, Lanes dx, Lanes dy, Lanes residual) {
    const Lanes wx = weight * dx, wy = weight * dy;
    n = n + weight, x = x + wx, y = y + wy;
    xx = mul_add(wx, dx, xx), xy = mul_add(wx, dy, xy), yy = mul_add(wy, dy, yy);
    r = mul_add(weight, residual, r), rx = mul_add(wx, residual, rx), ry = mul_add(wy, residual, ry);
  }

  // The priors pull a, and b and c, towards zero. `stiffness` adds to the latter in proportion to the
  // data, so that points on one line do not tip the plane.
  ELASTICMVS_INLINE Plane solve(float offset_prior, float slope_prior, float stiffness) const {
    float first[4], second[4];
    sum_each(n, x, y, r, first), sum_each(xx, xy, yy, rx, second);
    const float scale = 1.f / (first[0] + offset_prior), ridge = slope_prior + stiffness * first[0];
    const float mean_x = first[1] * scale, mean_y = first[2] * scale;
    const float cxx = second[0] - first[1] * mean_x + ridge, cxy = second[1] - first[1] * mean_y;
    const float cyy = second[2] - first[2] * mean_y + ridge;
    const float crx = second[3] - first[3] * mean_x, cry = sum(ry) - first[3] * mean_y;
    const float inverse = 1.f / (cxx * cyy - cxy * cxy);
    const float b = (crx * cyy - cry * cxy) * inverse, c = (cry * cxx - crx * cxy) * inverse;
    return {first[3] * scale - b * mean_x - c * mean_y, b, c};
  }
};

ELASTICMVS_FUNCTION void run(const PoolJob& job, int i, int j) {
  const Frame& frame = job.frame;
  const Map<const Measurement>& measurements = job.measurements;
  const float x = float(i) * job.nodes.step, y = float(j) * job.nodes.step, cell = frame.texels.step;
  const float cells_per_w = typical_parallax(frame, x, y) / cell, to_cells = 1.f / square(cells_per_w);
  const float cells_per_node = job.nodes.step / cell;
  const Colour centre = nearest(frame.colours, x, y);
  Plane& plane = at(job.nodes, i, j).plane;

  // The less its own window knows, the further a node looks.
  const float own = at(measurements, i, j).information * to_cells;
  const float spread = clamp(kWantedSpread / sqrtf(own + 1e-6f), 1.f, kWidestSpread) / cells_per_node;
  PlaneFit fit;
  for (int k = 0; k < kSamples; k += kLanes) {
    const Words column =
        truncate(clamp<Lanes>(mul_add(pattern(0, k), spread, float(i) + 0.5f), 0.f, float(measurements.width - 1)));
    const Words row =
        truncate(clamp<Lanes>(mul_add(pattern(1, k), spread, float(j) + 0.5f), 0.f, float(measurements.height - 1)));
    Lanes measured[4];
    int32_t cells[kLanes];
    store(cells, cell_index(column, row, measurements.width));
    keep_in_memory(cells);
    load_records([&](int lane) { return &measurements.data[cells[lane]].x; }, measured);
    const Words u = truncate(lesser(to_float(column) * cells_per_node, Lanes(float(frame.colours.width - 1))));
    const Words v = truncate(lesser(to_float(row) * cells_per_node, Lanes(float(frame.colours.height - 1))));
    const Lanes difference =
        colour_distance(gather_words(frame.colours.data, cell_index(u, v, frame.colours.width)), centre);
    const Lanes dx = measured[0] - x, dy = measured[1] - y;
    const Lanes residual =
        (measured[2] - mul_add(dx, plane.slope_x, mul_add(dy, plane.slope_y, plane.w))) * cells_per_w;
    const Lanes information = measured[3] * to_cells;
    const Lanes weight = information / mul_add(information, kErrorFloor, 1.f) *
                         falloff(mul_add(residual * residual, kResidualFalloff, difference * (1.f / kPoolColourSigma)));
    fit.add(weight, dx * (1.f / cell), dy * (1.f / cell), residual);
  }
  const Plane change = fit.solve(kDepthPrior, kSlopePrior, kStiffness);
  const float per_pixel = 1.f / (cells_per_w * cell);
  const Plane refitted{plane.w + change.w / cells_per_w, plane.slope_x + change.slope_x * per_pixel,
                       plane.slope_y + change.slope_y * per_pixel};
  if (is_allowed(refitted, frame)) plane = refitted;
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
