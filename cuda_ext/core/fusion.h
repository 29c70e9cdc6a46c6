// The two tests of fusion: do enough views agree on a pixel's point, and which of them writes it?
// Both handle kLanes pixels of a row at a time.
#pragma once

#include "window.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kSeesThrough = 0.02f;  // a view that sees this share of the depth past a point votes against it
constexpr float kDissent = 3.f;        // the weight of such a vote
constexpr float kErrorFalloff = 0.8f;  // of a view's support, per squared pixel of reprojection error

// Lanes past the row's end repeat its last pixel.
struct Span {
  int first, row;
  Lanes x;
  Words cell;

  ELASTICMVS_INLINE Span(int span, int j, int width) : first(span * kLanes), row(j) {
    float columns[kLanes];
    for (int k = 0; k < kLanes; ++k) columns[k] = float(lesser(first + k, width - 1));
    x = load(columns), cell = cell_index(truncate(x), truncate(Lanes(float(j))), width);
  }

  ELASTICMVS_INLINE void write(const Map<float>& map, Lanes values) const {
    float spilled[kLanes];
    store(spilled, values);
    for (int k = 0; k < lesser(kLanes, map.width - first); ++k) at(map, first + k, row) = spilled[k];
  }
};

// What a witness's depth map holds where it sees a point.
struct Testimony {
  Words cell;
  Lanes scale;   // the point's size there, over its size in the reference
  Lanes error;   // forward-backward reprojection error in the coarser view, squared
  Lanes w;       // of the witness's point, in the reference
  Lanes beyond;  // how far the witness sees past the point, as a share of its depth; -1 if it has none
};

ELASTICMVS_INLINE Testimony ask(const Witness& witness, Seen<Lanes> point) {
  const Map<const float>& map = witness.depth;
  const Seen<Lanes> there = carry(witness.link.there, point);
  const Lanes u = clamp<Lanes>(there.x, 0.f, float(map.width - 1)),
              v = clamp<Lanes>(there.y, 0.f, float(map.height - 1));
  const Words cell = cell_index(truncate(u + 0.5f), truncate(v + 0.5f), map.width);
  const Lanes outside = magnitude(u - there.x) + magnitude(v - there.y);
  const Lanes depth = if_less(outside, 0.5f, if_less(0.f, there.w, gather(map.data, cell), 0.f), 0.f);
  const Lanes w = Lanes(1.f) / if_less(0.f, depth, depth, 1.f);
  const Seen<Lanes> back = carry(witness.link.back, Seen<Lanes>{there.x, there.y, w});
  const Lanes scale = there.w / (point.w * witness.footprint);
  const Lanes error = (square(back.x - point.x) + square(back.y - point.y)) * square(shrink_at(scale));
  return {cell, scale, error, back.w, depth * there.w - 1.f};
}

// 1 or 0.
ELASTICMVS_INLINE Lanes agrees(const Testimony& testimony, const Agreement& agreement) {
  const Lanes close = if_less(testimony.error, square(agreement.max_reprojection), 1.f, 0.f);
  return if_less(magnitude(testimony.beyond), agreement.max_depth_error, close, 0.f);
}

// Squared sine of the angle between the two cameras' rays to the point.
ELASTICMVS_INLINE Lanes triangulation(const Link<float>& link, const Pinhole& camera, Seen<Lanes> point) {
  const auto& row = link.back.row;
  const float centre_z = row[2][3];
  const float centre_x = (row[0][3] - camera.cx * centre_z) / camera.fx,
              centre_y = (row[1][3] - camera.cy * centre_z) / camera.fy;
  const Lanes ray_x = (point.x - camera.cx) * (1.f / camera.fx), ray_y = (point.y - camera.cy) * (1.f / camera.fy);
  const Lanes other_x = ray_x - point.w * centre_x, other_y = ray_y - point.w * centre_y,
              other_z = Lanes(1.f) - point.w * centre_z;
  const Lanes cross =
      square(ray_y * other_z - other_y) + square(other_x - ray_x * other_z) + square(ray_x * other_y - ray_y * other_x);
  return cross / ((square(ray_x) + square(ray_y) + 1.f) * (square(other_x) + square(other_y) + square(other_z)));
}

// Writes the weighted mean depth of the agreeing views, or 0 where their support is too weak.
ELASTICMVS_FUNCTION void run(const AgreeJob& job, int span_index, int j) {
  const Agreement& agreement = job.agreement;
  const Span span(span_index, j, job.depth.width);
  const Lanes depth = gather(job.depth.data, span.cell);
  if (!(sum(depth) > 0)) return span.write(job.agreed, 0.f);
  const Seen<Lanes> point{span.x, float(j), Lanes(1.f) / if_less(0.f, depth, depth, 1.f)};
  Lanes views = 1.f, support = gather(job.confidence.data, span.cell), widest = 0.f, against = 0.f;
  Lanes total = support + 1e-6f, total_w = total * point.w;
  for (int k = 0; k < job.witnesses.count; ++k) {
    const Witness& witness = job.witnesses.views[k];
    const Testimony testimony = ask(witness, point);
    const Lanes agreed = agrees(testimony, agreement), confidence = gather(witness.confidence.data, testimony.cell);
    const Lanes sine_squared = agreed * triangulation(witness.link, job.camera, point);
    // A coarser view places the point less well, and at a grazing angle often seems to see through it.
    const Lanes sharpness = lesser(square(testimony.scale), Lanes(1.f));
    const Lanes weight = agreed * confidence * sharpness;
    views = views + agreed, widest = greater(sine_squared, widest);
    total = total + weight, total_w = total_w + if_less(0.f, agreed, weight * testimony.w, 0.f);
    support = support + if_less(0.f, agreed, confidence * falloff(testimony.error * kErrorFalloff), 0.f);
    against = against +
              if_less(greater(kSeesThrough, agreement.max_depth_error), testimony.beyond, confidence * sharpness, 0.f);
  }
  Lanes kept = if_less(0.f, depth, total / total_w, 0.f);
  kept = if_less(float(agreement.min_views) - 0.5f, views, kept, 0.f);
  kept = if_less(support - against * kDissent, agreement.min_support, 0.f, kept);
  span.write(job.agreed, if_less(widest, square(agreement.min_sine), 0.f, kept));
}

// Slope of the inverse depth along one axis: the gentler side, since the other may cross an edge.
ELASTICMVS_INLINE Lanes slope_at(const Map<const float>& depth, Seen<Lanes> point, float dx, float dy) {
  Lanes change[2];
  for (int side = 0; side < 2; ++side) {
    const float sign = side ? -1.f : 1.f;
    const Words i = truncate(clamp<Lanes>(point.x + sign * dx, 0.f, float(depth.width - 1)));
    const Words j = truncate(clamp<Lanes>(point.y + sign * dy, 0.f, float(depth.height - 1)));
    const Lanes beside = gather(depth.data, cell_index(i, j, depth.width));
    change[side] = (Lanes(1.f) / if_less(0.f, beside, beside, 1e-30f) - point.w) * sign;
  }
  const Lanes gentler = if_less(magnitude(change[0]), magnitude(change[1]), change[0], change[1]);
  return if_less(magnitude(gentler), point.w, gentler, 0.f);
}

// Clears the pixels whose point an agreeing view sees in finer detail: that view writes it. Pixel
// size at the point orders all views, so one of them always keeps it.
ELASTICMVS_FUNCTION void run(const ClaimJob& job, int span_index, int j) {
  constexpr float kGrazing = 0.6f;  // a witness that foreshortens the surface more would leave gaps
  const Span span(span_index, j, job.depth.width);
  Lanes depth = gather(job.depth.data, span.cell);
  const Seen<Lanes> point{span.x, float(j), Lanes(1.f) / if_less(0.f, depth, depth, 1.f)};
  const Lanes slope_x = slope_at(job.depth, point, 1.f, 0.f), slope_y = slope_at(job.depth, point, 0.f, 1.f);
  for (int k = 0; k < job.witnesses.count && sum(depth) > 0; ++k) {
    const Witness& witness = job.witnesses.views[k];
    const Testimony testimony = ask(witness, point);
    const Lanes finer = if_less(1.f, testimony.scale, agrees(testimony, job.agreement), 0.f);
    const Lanes facing = facing_of(witness.link, point, slope_x, slope_y) * testimony.scale * witness.footprint;
    depth = if_less(0.f, if_less(kGrazing, facing, finer, 0.f), 0.f, depth);
  }
  span.write(job.claimed, depth);
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
