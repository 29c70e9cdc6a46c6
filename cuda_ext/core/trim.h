// Clears the two kinds of point that views agree on in the sky: fringes and speckles.
#pragma once

#include "likeness.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr int kFringeWidth = 6;        // pixels; a window reaches no farther
constexpr float kLeastEdge = 50.f;     // colour difference between the empty region and the surface
constexpr float kPlainShare = 0.25f;   // of that difference, which the region may vary by
constexpr float kFringeShare = 0.6f;   // of it, under which a pixel is tinted by the region
constexpr int kSpeckleStep = 5;        // pixels between the samples of a point's surroundings
constexpr float kSureAlone = 0.45f;    // the confidence of a point that needs no company
constexpr float kCompanyWorth = 0.5f;  // the confidence that filled surroundings add

// A window on the sky beside a roof matches the roof's edge, and does so in every view. Such a pixel has the colour
// of a plain, empty region on one side, and another colour on the other.
ELASTICMVS_INLINE bool is_fringe(const TrimJob& job, int i, int j, int di, int dj) {
  const auto column = [&](int steps) { return clamp(i + steps * di, 0, job.depth.width - 1); };
  const auto row = [&](int steps) { return clamp(j + steps * dj, 0, job.depth.height - 1); };
  const auto colour = [&](int steps) { return at(job.colours, column(steps), row(steps)); };
  for (int steps = kFringeWidth; steps <= 2 * kFringeWidth; steps += kFringeWidth / 2)
    if (at(job.depth, column(steps), row(steps)) > 0) return false;
  const Colour region = colour(kFringeWidth);
  float edge = 0;
  for (int steps = 1; steps <= kFringeWidth; ++steps) edge = greater(edge, colour_distance(region, colour(-steps)));
  const float own = colour_distance(region, colour(0));
  // A textured surface has pale pixels of its own, which the region does not reach.
  const float variation =
      greater(colour_distance(region, colour(1)), colour_distance(region, colour(2 * kFringeWidth)));
  return edge > kLeastEdge && variation < kPlainShare * edge && own < kFringeShare * edge;
}

// Noise matches by chance here and there, and enough views then agree. A real surface of so little confidence is wide.
ELASTICMVS_INLINE bool is_speckle(const TrimJob& job, int i, int j) {
  const float confidence = at(job.confidence, i, j);
  if (confidence >= kSureAlone) return false;
  int filled = 0;
  for (int dj = -2; dj <= 2; ++dj)
    for (int di = -2; di <= 2; ++di)
      filled += at(job.depth, clamp(i + kSpeckleStep * di, 0, job.depth.width - 1),
                   clamp(j + kSpeckleStep * dj, 0, job.depth.height - 1)) > 0;
  return confidence + kCompanyWorth * float(filled) / 25.f < kSureAlone;
}

ELASTICMVS_FUNCTION void run(const TrimJob& job, int i, int j) {
  float depth = at(job.depth, i, j);
  if (depth > 0 && is_speckle(job, i, j)) depth = 0;
  for (int dj = -1; dj <= 1 && depth > 0; ++dj)
    for (int di = -1; di <= 1; ++di)
      if ((di || dj) && is_fringe(job, i, j, di, dj)) depth = 0;
  at(job.trimmed, i, j) = depth;
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
