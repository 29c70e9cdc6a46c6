// Planes, and moving points between views.
#pragma once

#include "basics.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kSteepest = 12.f;  // tangent of the largest tilt from the image plane: 85 degrees

ELASTICMVS_INLINE float dot(Vec3 a, Vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

// The same plane, described from a pixel (dx, dy) away.
ELASTICMVS_INLINE Plane moved(Plane plane, float dx, float dy) {
  return {plane.w + plane.slope_x * dx + plane.slope_y * dy, plane.slope_x, plane.slope_y};
}

ELASTICMVS_INLINE bool is_allowed(Plane plane, const Frame& frame) {
  const float tilt = square(plane.slope_x * frame.camera.fx) + square(plane.slope_y * frame.camera.fy);
  return plane.w >= frame.w_far && plane.w <= frame.w_near && tilt <= square(kSteepest * plane.w);
}

// Unit normal in the camera's frame, facing the camera.
ELASTICMVS_INLINE Vec3 normal_of(Plane plane, const Pinhole& camera, float x, float y) {
  const Vec3 away{plane.slope_x * camera.fx, plane.slope_y * camera.fy, moved(plane, camera.cx - x, camera.cy - y).w};
  const float scale = -1.f / sqrtf(dot(away, away));
  return {away.x * scale, away.y * scale, away.z * scale};
}

template <class T>
struct Seen {
  T x, y, w;  // w is negative behind the camera
};

template <class T>
ELASTICMVS_INLINE Seen<T> carry(const Transfer& transfer, Seen<T> point) {
  T to[3];
  for (int r = 0; r < 3; ++r) {
    const float* row = transfer.row[r];
    to[r] = point.x * row[0] + point.y * row[1] + (point.w * row[3] + row[2]);
  }
  const T scale = T(1.f) / to[2];
  return {to[0] * scale, to[1] * scale, point.w * scale};
}

// Direction of the epipolar line at (x, y), in pixels per unit of inverse depth.
struct Parallax {
  float x, y;
};

ELASTICMVS_INLINE Parallax parallax_at(const Link& link, float x, float y) {
  const auto& row = link.back.row;
  return {x * row[2][3] - row[0][3], y * row[2][3] - row[1][3]};
}

// The other camera's distance from a plane over this camera's; negative if it sees the back.
template <class T>
ELASTICMVS_INLINE T facing_of(const Link& link, Seen<T> point, T slope_x, T slope_y) {
  const auto& row = link.back.row;
  return T(1.f) - point.w * row[2][3] + slope_x * (point.x * row[2][3] - row[0][3]) + slope_y * (point.y * row[2][3] - row[1][3]);
}

// Root mean square over the sources: turns a difference of inverse depth into pixels.
ELASTICMVS_INLINE float typical_parallax(const Frame& frame, float x, float y) {
  float total = 0;
  for (int s = 0; s < frame.source_count; ++s) {
    const Parallax parallax = parallax_at(frame.sources[s].link, x, y);
    total += square(parallax.x) + square(parallax.y);
  }
  return sqrtf(total / float(frame.source_count)) + 1e-12f;
}

template <class T>
ELASTICMVS_INLINE bool is_in_view(const Map<T>& image, Seen<float> point) {
  return point.w > 0 && point.x >= 0 && point.y >= 0 && point.x <= float(image.width - 1) * image.step &&
         point.y <= float(image.height - 1) * image.step;
}

struct RoundTrip {
  float error;    // forward-backward reprojection error, in pixels
  bool occluded;  // the source sees a nearer surface there
};

// Goes from (x, y) to `there` in a source, onto the source's own surface, and back.
ELASTICMVS_INLINE RoundTrip round_trip(const Source& source, float x, float y, Seen<float> there) {
  const Map<const Node>& nodes = source.nodes;
  const int i = nearest_column(nodes, there.x), j = nearest_row(nodes, there.y);
  const float w = moved(at(nodes, i, j).plane, there.x - float(i) * nodes.step, there.y - float(j) * nodes.step).w;
  const Seen<float> back = carry(source.link.back, Seen<float>{there.x, there.y, w});
  return {sqrtf(square(back.x - x) + square(back.y - y)), w > there.w};
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
