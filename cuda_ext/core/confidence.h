// Depth, normals, and the factors of the confidence c = c_pho c_geo c_smo (ElasticMVS).
#pragma once

#include "cost.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kPoorMatch = 0.3f;  // c_pho under which a faint window is plain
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
template <class T>
ELASTICMVS_INLINE T geometric_confidence(const Sources& sources, T least, T second, float sigma) {
  const float scale = 0.5f / square(sigma);
  return (falloff(square(least) * scale) + falloff(square(sources.count > 1 ? second : least) * scale)) * 0.5f;
}

// c_smo = exp(-mean(1 - cos a) / sigma^2), for the angles a to the normals on each side. `cosine_to` takes the signs of
// a side's two offsets.
template <class T, class CosineTo>
ELASTICMVS_INLINE T smoothness_confidence(CosineTo cosine_to, float sigma) {
  const T bend = T(4.f) - cosine_to(1, 0) - cosine_to(-1, 0) - cosine_to(0, 1) - cosine_to(0, -1);
  return falloff(greater(bend, T(0.f)) * (0.25f / square(sigma)));
}

// The twin of normal_of, for a span.
struct SpanNormals {
  Lanes x, y, z;

  ELASTICMVS_INLINE SpanNormals(const SpanNodes& nodes, const Pinhole& camera)
      : x(nodes.slope_x * camera.fx),
        y(nodes.slope_y * camera.fy),
        z(nodes.w - nodes.slope_x * (nodes.x - camera.cx) - nodes.slope_y * (nodes.y - camera.cy)) {
    const Lanes scale = Lanes(-1.f) / root(x * x + y * y + z * z);
    x = x * scale, y = y * scale, z = z * scale;
  }
};

ELASTICMVS_FUNCTION void run(const ConfidenceJob& job, int span_index, int j) {
  constexpr int kDistance = 2;  // nodes, to the normals of c_smo
  const Frame& frame = job.frame;
  const Span span(span_index, j, job.nodes.width);
  const SpanNodes nodes(job.nodes, span);
  const SpanNormals normals(nodes, frame.camera);
  const ImagePoint<Lanes> here{nodes.x, nodes.y, nodes.w};
  Lanes least = kUnseenError, second = kUnseenError;
  for (int s = 0; s < frame.sources.count; ++s) {
    const OneSource source{frame.sources, s};
    const Link<Lanes> link = link_of(source);
    const ImagePoint<Lanes> there = transfer_point(link.there, here);
    const Lanes error =
        if_less(0.f, is_in_view(source, there),
                lesser(reprojection_error(source, link, here, there), Lanes(kUnseenError)), kUnseenError);
    second = lesser(greater(error, least), second), least = lesser(error, least);
  }
  const auto cosine_to = [&](int di, int dj) {
    const SpanNormals other(SpanNodes(job.nodes, span, kDistance * di, kDistance * dj), frame.camera);
    return normals.x * other.x + normals.y * other.y + normals.z * other.z;
  };
  span.write(job.depth, Lanes(1.f) / nodes.w), span.write(job.normals, normals.x, normals.y, normals.z);
  span.write(job.factors, share_in<0>(nodes.shares) * is_unmasked(frame, nodes.x, nodes.y),
             geometric_confidence(frame.sources, least, second, job.matching.reprojection_sigma),
             smoothness_confidence<Lanes>(cosine_to, job.matching.normal_sigma));
}

ELASTICMVS_FUNCTION void run(const EvaluatePlanesJob& job, int i, int j) {
  Window window;
  ViewCosts views;
  Node& node = at(job.nodes, i, j);
  const int count = job.frame.sources.count;
  reference_window(window, job.frame, job.matching, float(i) * job.nodes.step, float(j) * job.nodes.step, node.plane.w);
  evaluate_hypothesis(views, window, job.frame, job.matching, node.plane);
  const float cells_per_w = typical_parallax(job.frame, window.x, window.y, node.plane.w) * job.frame.texels.per_step;
  const float information = measure(views, window, job.frame, 0.f).information;
  node.photometric = byte_of(photometric_confidence(views, window, job.frame, information, cells_per_w));
  for (int s = 0; s < count; ++s) job.costs[size_t(j * job.nodes.width + i) * count + s] = views.photometric[s];
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
