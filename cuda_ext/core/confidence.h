// Turns finished planes into depth, normals and the three factors of confidence.
#pragma once

#include "verdict.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kElasticShare = 0.8f;   // c_pho of a plain pixel on its part's plane, at full strength
constexpr float kElasticFalloff = 2.f;  // of that, per squared pixel off the plane
constexpr float kStrayPenalty = 0.8f;   // share of its own c_pho that a pixel loses far off the plane
constexpr float kNarrowAngle = 0.085f;  // radians; sources closer than this leave a coarse match too vague a depth

// c_pho on the elastic window: a plain pixel on the plane of its part's anchors shares their match.
ELASTICMVS_INLINE float elastic_confidence(const Node& node, const Guide& guide, const Frame& frame, float x, float y) {
  const float w = node.plane.w, parallax = typical_parallax(frame, x, y, w);
  const float on_plane = falloff(square((w - guide.plane.w) * parallax) * kElasticFalloff);
  const float vagueness =
      square(square(kNarrowAngle * frame.camera.fx / (w * parallax))) * (1.f - unlike_scale(frame, w));
  const float photo = greater(photo_of(node), best_photo_of(node) / (1.f + vagueness));
  return greater(photo * (1.f - kStrayPenalty * guide.strength * (1.f - on_plane)),
                 kElasticShare * guide.strength * on_plane);
}

// c_geo: the forward-backward reprojection error in the two sources that agree best.
ELASTICMVS_INLINE float geometric_confidence(const Sources& sources, Seen<float> point, float sigma) {
  constexpr float kFar = 1e6f;
  const Seen<Lanes> here{point.x, point.y, point.w};
  PerSource each;
  for (int first = 0; first < sources.count; first += kLanes) {
    const Link<Lanes> link = links_from(sources, first);
    const Seen<Lanes> there = carry(link.there, here);
    const Lanes error = lesser(round_trip(sources, first, link, here, there), Lanes(kFar));
    store(each + first, if_less(0.f, is_in_view(sources, first, there), error, kFar));
  }
  const Smallest<2> errors(kFar, each, sources.count);
  const int count = lesser(2, sources.count);
  float total = 0;
  for (int k = 0; k < count; ++k) total += falloff(0.5f * square(errors.values[k] / sigma));
  return total / float(count);
}

// c_smo: the angle to the normals two nodes away. 1 - cos is half the squared angle.
ELASTICMVS_INLINE float smoothness_confidence(const ConfidenceJob& job, int i, int j, Vec3 normal) {
  float bend = 0;
  for (int k = 0; k < 4; ++k) {
    const int offset = k & 1 ? -2 : 2;
    const int column = clamp(i + (k & 2 ? 0 : offset), 0, job.nodes.width - 1);
    const int row = clamp(j + (k & 2 ? offset : 0), 0, job.nodes.height - 1);
    const float x = float(column) * job.nodes.step, y = float(row) * job.nodes.step;
    bend += 1.f - dot(normal, normal_of(at(job.nodes, column, row).plane, job.frame.camera, x, y));
  }
  return falloff(greater(0.25f * bend, 0.f) / square(job.normal_sigma));
}

ELASTICMVS_FUNCTION void run(const ConfidenceJob& job, int i, int j) {
  const Node& node = at(job.nodes, i, j);
  const float x = float(i) * job.nodes.step, y = float(j) * job.nodes.step;
  const Vec3 normal = normal_of(node.plane, job.frame.camera, x, y);
  at(job.depth, i, j) = 1.f / node.plane.w;
  at(job.normals, i, j) = normal;
  const float photo =
      job.guides.data ? elastic_confidence(node, at(job.guides, i, j), job.frame, x, y) : photo_of(node);
  at(job.factors, i, j) = {is_masked(nearest(job.frame.colours, x, y)) ? 0.f : photo,
                           geometric_confidence(job.frame.sources, {x, y, node.plane.w}, job.reprojection_sigma),
                           smoothness_confidence(job, i, j, normal)};
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
