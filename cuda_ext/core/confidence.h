// Depth, normals, and the factors of the confidence c = c_pho c_geo c_smo (ElasticMVS).
#pragma once

#include "cost.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kGoodMatch = 0.5f;  // c_pho from which a match is as precise as the planar prior

// c_pho = (NCC - ramp) / (1 - ramp) * exp(-kOffCentreFalloff offset^2) * information / (information + kHalfInformation)
//
// NCC is the mean of the two best sources, and ramp the share of the window's variance that a linear ramp explains.
// The offset to the texture is large on a plain background beside an object. The information on depth is small on an
// edge along the baseline.
ELASTICMVS_INLINE float photometric_confidence(const ViewCosts& views, const Window& window, const Frame& frame,
                                               float information, float cells_per_w) {
  float first = 0, second = 0;
  for (int s = 0; s < frame.sources.count; ++s) {
    second = greater(second, lesser(first, views.correlation[s]));
    first = greater(first, views.correlation[s]);
  }
  // A close point may be seen only by the sources of the shortest baselines.
  float widest = 1e-30f;
  for (int s = 0; s < frame.sources.count; ++s)
    if (views.correlation[s] >= second)
      widest = greater(widest, square(views.direction[0][s]) + square(views.direction[1][s]));
  information /= lesser(square(cells_per_w), widest * square(frame.texels.per_step));
  const float ramp = kRampDiscount * ramp_share(window);
  const float second_share = frame.sources.count > 1 ? 0.5f - kBestViewShift * window.scale_mismatch : 0.f;
  const float correlation = first + second_share * (second - first);
  return clamp((correlation - ramp) / (1.f - ramp), 0.f, 1.f) * falloff(off_centre(window, frame) * kOffCentreFalloff) *
         information / (information + kHalfInformation);
}

// c_geo = mean of exp(-e^2 / (2 sigma^2)) over the two sources of least forward-backward reprojection error e.
ELASTICMVS_INLINE float geometric_confidence(const Sources& sources, ImagePoint<float> point, float sigma) {
  constexpr float kFar = 1e6f;
  const ImagePoint<Lanes> here{point.x, point.y, point.w};
  PerSource each;
  for (int first = 0; first < sources.count; first += kLanes) {
    const Link<Lanes> link = links_from(sources, first);
    const ImagePoint<Lanes> there = transfer_point(link.there, here);
    const Lanes error = lesser(reprojection_error(sources, first, link, here, there), Lanes(kFar));
    store(each + first, if_less(0.f, is_in_view(sources, first, there), error, kFar));
  }
  const Smallest<2> errors(kFar, each, sources.count);
  const int count = lesser(2, sources.count);
  float total = 0;
  for (int k = 0; k < count; ++k) total += falloff(0.5f * square(errors.values[k] / sigma));
  return total / float(count);
}

// c_smo = exp(-mean(1 - cos a) / sigma^2), for the angles a to the normals of the nodes `distance` away on each side.
template <class NormalAt>
ELASTICMVS_INLINE float smoothness_confidence(Vec3 normal, NormalAt normal_at, Extent grid, int i, int j, int distance,
                                              float sigma) {
  float bend = 0;
  for (int k = 0; k < 4; ++k) {
    const int offset = k & 1 ? -distance : distance;
    const int column = clamp(i + (k & 2 ? 0 : offset), 0, grid.width - 1);
    const int row = clamp(j + (k & 2 ? offset : 0), 0, grid.height - 1);
    bend += 1.f - dot(normal, normal_at(column, row));
  }
  return falloff(greater(0.25f * bend, 0.f) / square(sigma));
}

ELASTICMVS_FUNCTION void run(const SurfaceJob& job, int i, int j) {
  const Plane plane = at(job.nodes, i, j).plane;
  at(job.depth, i, j) = 1.f / plane.w;
  at(job.normals, i, j) = normal_of(plane, job.camera, float(i) * job.nodes.step, float(j) * job.nodes.step);
}

ELASTICMVS_FUNCTION void run(const ConfidenceJob& job, int i, int j) {
  const Node& node = at(job.nodes, i, j);
  const float x = float(i) * job.nodes.step, y = float(j) * job.nodes.step;
  const auto normal_at = [&](int column, int row) { return at(job.normals, column, row); };
  at(job.factors, i, j) = {
      is_masked(nearest(job.frame.colours, x, y)) ? 0.f : share_of(node.photometric),
      geometric_confidence(job.frame.sources, {x, y, node.plane.w}, job.matching.reprojection_sigma),
      smoothness_confidence(normal_at(i, j), normal_at, job.extent, i, j, 2, job.matching.normal_sigma)};
}

ELASTICMVS_FUNCTION void run(const EvaluatePlanesJob& job, int i, int j) {
  Window window;
  ViewCosts views;
  Node& node = at(job.nodes, i, j);
  const int count = job.frame.sources.count;
  reference_window(window, job.frame, job.matching, float(i) * job.nodes.step, float(j) * job.nodes.step, node.plane.w);
  evaluate_hypothesis(views, window, job.frame, job.matching, node.plane, INFINITY, count);
  const float cells_per_w = typical_parallax(job.frame, window.x, window.y, node.plane.w) * job.frame.texels.per_step;
  const float information = measure(views, window, job.frame, 0.f).information;
  node.photometric = byte_of(photometric_confidence(views, window, job.frame, information, cells_per_w));
  for (int s = 0; s < count; ++s) job.costs[size_t(j * job.nodes.width + i) * count + s] = views.photometric[s];
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
