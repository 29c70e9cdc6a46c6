// One level of pyramidal Lucas-Kanade tracking, through the keypoint's plane and free of the epipolar line: the
// observations for bundle adjustment.
#pragma once

#include "cost.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr int kTrackSteps = 8;          // Gauss-Newton iterations
constexpr float kTrackSettled = 0.02f;  // cells; a shorter step is the last
constexpr float kMaxTrackCost = 0.15f;  // 1 - NCC of an observation
constexpr float kMaxCarryCost = 0.4f;   // 1 - NCC up to which the offset passes to the finer level
constexpr float kTrackDamping = 0.03f;  // share of the gradients' energy; keeps an edge from sliding along itself
constexpr float kTrackSamples = 4.f;    // independent samples in a window
constexpr float kTrackFloor = 0.01f;    // variance, in squared cells, that no amount of texture removes

// A symmetric 2x2 matrix.
struct Symmetric {
  float xx, xy, yy;
};

ELASTICMVS_INLINE Symmetric inverse(Symmetric m, float added) {
  const float scale = 1.f / ((m.xx + added) * (m.yy + added) - m.xy * m.xy);
  return {(m.yy + added) * scale, -m.xy * scale, (m.xx + added) * scale};
}

ELASTICMVS_INLINE void shift_window(Homographies& homographies, int s, Offset by) {
  for (int r = 0; r < 3; ++r) homographies[r][2][s] += homographies[r][0][s] * by.x + homographies[r][1][s] * by.y;
}

// Slides one source's window by Gauss-Newton steps, adds them to `offset`, and returns 1 - NCC before the last.
ELASTICMVS_INLINE float align_window(Homographies& homographies, Offset& offset, const Window& window,
                                     const Map<const Texel>& image, int s) {
  const Symmetric structure{window.structure[0], window.structure[1], window.structure[2]};
  const Symmetric solver = inverse(structure, kTrackDamping * (structure.xx + structure.yy) + 1e-6f);
  const float own = window.variance + window.noise;
  float mismatch = kUnseenCost;
  for (int step = 0; step < kTrackSteps; ++step) {
    Taps taps;
    const Moments along_x = sample_window(window, image, homographies, s, {1.f, 0.f}, taps, false);
    const Moments along_y = sample_window(window, image, homographies, s, {0.f, 1.f}, taps, kTapBatch == kSamples);
    const float scale = 1.f / sqrtf((greater(along_x.mean_square - square(along_x.mean), 0.f) + window.noise) * own);
    const float x = along_x.drift * scale * own, y = along_y.drift * scale * own;
    const float dx = clamp(solver.xx * x + solver.xy * y, -image.step, image.step);
    const float dy = clamp(solver.xy * x + solver.yy * y, -image.step, image.step);
    shift_window(homographies, s, {-dx, -dy});
    offset.x -= dx, offset.y -= dy;
    mismatch = 1.f - along_x.covariance * scale;
    if (square(dx) + square(dy) < square(kTrackSettled * image.step)) break;
  }
  return mismatch;
}

// Where the window's texture lies in a source, and the information on that position.
ELASTICMVS_INLINE Observation observation_of(const Homographies& homographies, const Window& window, int s,
                                             float mismatch, float cell) {
  float at[3];
  for (int r = 0; r < 3; ++r)
    at[r] =
        homographies[r][0][s] * window.texture_dx + homographies[r][1][s] * window.texture_dy + homographies[r][2][s];
  const float u = at[0] / at[2], v = at[1] / at[2], scale = cell / at[2];
  const float a = (homographies[0][0][s] - u * homographies[2][0][s]) * scale,
              b = (homographies[0][1][s] - u * homographies[2][1][s]) * scale;
  const float c = (homographies[1][0][s] - v * homographies[2][0][s]) * scale,
              d = (homographies[1][1][s] - v * homographies[2][1][s]) * scale;
  const float trust = kTrackSamples / (2.f * greater(mismatch, 0.f) * window.variance + window.noise);
  const Symmetric own = inverse({window.structure[0] * trust, window.structure[1] * trust, window.structure[2] * trust},
                                1e-3f / square(cell));
  // That covariance, carried into the source's pixels.
  const Symmetric there{a * a * own.xx + 2.f * a * b * own.xy + b * b * own.yy,
                        a * c * own.xx + (a * d + b * c) * own.xy + b * d * own.yy,
                        c * c * own.xx + 2.f * c * d * own.xy + d * d * own.yy};
  const Symmetric information = inverse(there, kTrackFloor * square(cell));
  return {u * cell, v * cell, information.xx, information.xy, information.yy};
}

ELASTICMVS_FUNCTION void run(const TrackJob& job, int i, int j) {
  const Frame& frame = job.frame;
  const int count = frame.sources.count;
  const size_t first = size_t(j * job.points.width + i) * count;
  for (int s = 0; s < count; ++s) job.observations[first + s] = {};
  at(job.points, i, j) = {};
  const Keypoint& keypoint = at(job.keypoints, i, j);
  if (!(keypoint.plane.w > 0)) return;

  Window window;
  ViewCosts views;
  alignas(64) Homographies homographies;
  reference_window(window, frame, job.matching, keypoint.x, keypoint.y, keypoint.plane.w);
  views.plane = keypoint.plane;
  prepare_homographies(views, homographies, window, frame, job.matching);
  at(job.points, i, j) = {window.x + window.texture_dx, window.y + window.texture_dy,
                          moved(views.plane, window.texture_dx, window.texture_dy).w};
  for (int s = 0; s < count; ++s) {
    if (views.cost[s] == kUnseenCost) continue;
    Offset offset = job.offsets[first + s];
    shift_window(homographies, s, offset);
    const float mismatch = align_window(homographies, offset, window, frame.sources.texels[s], s);
    if (mismatch < kMaxCarryCost) job.offsets[first + s] = offset;
    if (mismatch < kMaxTrackCost)
      job.observations[first + s] = observation_of(homographies, window, s, mismatch, frame.texels.step);
  }
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
