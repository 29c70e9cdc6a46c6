// Lucas-Kanade tracking of confident windows into each source, free of the epipolar line: the observations for bundle
// adjustment.
#pragma once

#include "cost.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr int kTrackSteps = 5;                 // Gauss-Newton iterations
constexpr float kMinTrackedConfidence = 0.3f;  // c_pho
constexpr float kMaxTrackCost = 0.15f;         // 1 - NCC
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

// Slides one source's window by Gauss-Newton steps, and returns 1 - NCC before the last of them.
ELASTICMVS_INLINE float align_window(Homographies& homographies, const Window& window, const Map<const Texel>& image,
                                     int s) {
  const Symmetric structure{window.structure[0], window.structure[1], window.structure[2]};
  const Symmetric solver = inverse(structure, kTrackDamping * (structure.xx + structure.yy) + 1e-6f);
  const float own = window.variance + window.noise;
  float mismatch = kUnseenCost;
  for (int step = 0; step < kTrackSteps; ++step) {
    const Moments along_x = sample_window(window, image, homographies, s, {1.f, 0.f});
    const Moments along_y = sample_window(window, image, homographies, s, {0.f, 1.f});
    const float scale = 1.f / sqrtf((greater(along_x.mean_square - square(along_x.mean), 0.f) + window.noise) * own);
    const float x = along_x.drift * scale * own, y = along_y.drift * scale * own;
    const float dx = clamp(solver.xx * x + solver.xy * y, -image.step, image.step);
    const float dy = clamp(solver.xy * x + solver.yy * y, -image.step, image.step);
    for (int r = 0; r < 3; ++r) homographies[r][2][s] -= homographies[r][0][s] * dx + homographies[r][1][s] * dy;
    mismatch = 1.f - along_x.covariance * scale;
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

ELASTICMVS_FUNCTION void run(const TrackJob& job, int block_i, int block_j) {
  const Frame& frame = job.frame;
  const int span = int(job.points.step / job.nodes.step), count = frame.sources.count;
  Observation* observations = job.observations + size_t(block_j * job.points.width + block_i) * count;
  for (int s = 0; s < count; ++s) observations[s] = {};
  at(job.points, block_i, block_j) = {};

  int best_i = 0, best_j = 0;
  float best = kMinTrackedConfidence;
  for (int j = block_j * span; j < lesser((block_j + 1) * span, job.nodes.height); ++j)
    for (int i = block_i * span; i < lesser((block_i + 1) * span, job.nodes.width); ++i)
      if (photometric_of(at(job.nodes, i, j)) > best)
        best = photometric_of(at(job.nodes, i, j)), best_i = i, best_j = j;
  if (!(best > kMinTrackedConfidence)) return;

  Window window;
  ViewCosts views;
  alignas(64) Homographies homographies;
  reference_window(window, frame, job.matching, float(best_i) * job.nodes.step, float(best_j) * job.nodes.step,
                   at(job.nodes, best_i, best_j).plane.w);
  views.plane = at(job.nodes, best_i, best_j).plane;
  prepare_homographies(views, homographies, window, frame, job.matching);
  at(job.points, block_i, block_j) = {window.x + window.texture_dx, window.y + window.texture_dy,
                                      moved(views.plane, window.texture_dx, window.texture_dy).w};
  for (int s = 0; s < count; ++s) {
    if (views.cost[s] == kUnseenCost) continue;
    const float mismatch = align_window(homographies, window, frame.sources.texels[s], s);
    if (mismatch < kMaxTrackCost)
      observations[s] = observation_of(homographies, window, s, mismatch, frame.texels.step);
  }
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
