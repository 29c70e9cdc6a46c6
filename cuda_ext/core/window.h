// The matching window, and the sums for bilaterally weighted NCC through a plane's homography (ElasticMVS).
//
//   weight(q) = exp(-|I_q - I_p|_1 / sigma - kDistanceFalloff |q - p|^2 - kWindowEmbeddingFalloff |z_q - z_p|^2)
//
// for a sample q of the window at p, with colour I and embedding z. sigma is colour_sigma, widened in busy texture.
#pragma once

#include "geometry.h"
#include "affinity.h"
#include "plane_fit.h"
#include "sources.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kGreyPerTexel = 1.f / kTexelsPerGrey;
constexpr float kPartDilation = 3.f;  // of the window that samples a pixel's part; a whole number
constexpr float kNoWeight = 8.f;      // see falloff

#ifdef __CUDACC__
static __constant__ float kDevicePattern[2][kSamples] = {ELASTICMVS_PATTERN_X, ELASTICMVS_PATTERN_Y};
#endif
alignas(64) static const float kHostPattern[2][kSamples] = {ELASTICMVS_PATTERN_X, ELASTICMVS_PATTERN_Y};

ELASTICMVS_INLINE const float* pattern_of(int axis) {
#ifdef __CUDA_ARCH__
  return kDevicePattern[axis];
#else
  return kHostPattern[axis];
#endif
}

ELASTICMVS_INLINE Lanes pattern(int axis, int first) { return load(pattern_of(axis) + first); }

// kLanes samples of the pattern, laid over a grid of nodes.
struct PatternSamples {
  Words node, cell;
  Lanes dx, dy;  // pixels
};

template <class T>
ELASTICMVS_INLINE PatternSamples samples_around(const Frame& frame, const Map<T>& nodes, int i, int j, int first,
                                                float spread, float cells_per_node) {
  const Words column =
      truncate(clamp<Lanes>(mul_add(pattern(0, first), spread, float(i) + 0.5f), 0.f, float(nodes.width - 1)));
  const Words row =
      truncate(clamp<Lanes>(mul_add(pattern(1, first), spread, float(j) + 0.5f), 0.f, float(nodes.height - 1)));
  const Words u = truncate(lesser(to_float(column) * cells_per_node, Lanes(float(frame.colours.width - 1))));
  const Words v = truncate(lesser(to_float(row) * cells_per_node, Lanes(float(frame.colours.height - 1))));
  return {cell_index(column, row, nodes.width), cell_index(u, v, frame.colours.width),
          (to_float(column) - float(i)) * nodes.step, (to_float(row) - float(j)) * nodes.step};
}

// The reference's side of the NCC, computed once per node. Grey values are in texel units.
struct alignas(64) Window {
  float dx[kSamples], dy[kSamples];  // pixels from the centre
  float weight[kSamples];            // sums to 1
  float grey[kSamples];              // less its mean, times the weight
  // Per pixel, times the weight, less the part that a change of gain or offset would explain.
  float gradient_x[kSamples], gradient_y[kSamples];
  float x, y, mean, variance, noise, scale_mismatch, dilation;
  float structure[3];            // the structure tensor: xx, xy and yy
  float texture_dx, texture_dy;  // the centroid of the gradients' energy
};

ELASTICMVS_FUNCTION void reference_window(Window& window, const Frame& frame, const Matching& matching, float x,
                                          float y, float w, float dilation = 1.f) {
  const Map<const Texel>& image = frame.texels;
  const float column = float(nearest_column(image, x)), row = float(nearest_row(image, y));
  const float last_column = float(image.width - 1), last_row = float(image.height - 1);
  const Appearance centre = appearance_at(frame, x, y);
  const float colour_sigma = matching.colour_sigma;
  alignas(64) float exponents[kSamples];
  Lanes closeness = 0.f, mixed = 0.f;
  ELASTICMVS_ROLLED
  for (int k = 0; k < kSamples; k += kLanes) {
    const Lanes u = clamp<Lanes>(mul_add(pattern(0, k), dilation, column), 0.f, last_column);
    const Lanes v = clamp<Lanes>(mul_add(pattern(1, k), dilation, row), 0.f, last_row);
    const Words i = truncate(u), j = truncate(v), cell = cell_index(i, j, image.width);
    const Words here = gather_words(image.data, cell);
    const Words left = gather_words(image.data, cell_index(truncate(greater(u - 1.f, Lanes(0.f))), j, image.width));
    const Words right =
        gather_words(image.data, cell_index(truncate(lesser(u + 1.f, Lanes(last_column))), j, image.width));
    const Words above = gather_words(image.data, cell_index(i, truncate(greater(v - 1.f, Lanes(0.f))), image.width));
    const Lanes difference = colour_distance(frame.colours, cell, centre.colour);
    Lanes exponent = (square(pattern(0, k)) + square(pattern(1, k))) * kDistanceFalloff;
    if (frame.embedding.data) {
      const Lanes apart = embedding_distance(frame.embedding.data, cell, centre.embedding);
      exponent = mul_add(apart, kWindowEmbeddingFalloff, exponent), mixed = mixed + apart;
      if (dilation > 1.f) exponent = if_less(frame.part_radius_squared, apart, kNoWeight, exponent);
    }
    store(exponents + k, exponent);
    const Lanes grey = bit_field<0, 16>(here);
    const Lanes gx = (bit_field<0, 16>(right) - bit_field<0, 16>(left)) * (0.5f / image.step);
    const Lanes gy = (bit_field<16, 16>(here) - bit_field<0, 16>(above)) * (0.5f / image.step);
    store(window.dx + k, u * image.step - x), store(window.dy + k, v * image.step - y);
    store(window.weight + k, difference), store(window.grey + k, grey);
    store(window.gradient_x + k, gx), store(window.gradient_y + k, gy);
    closeness = closeness + Lanes(1.f) / (difference + colour_sigma);
  }
  // The harmonic mean is wide in busy texture, and stays narrow where half the window is plain.
  const float typical = float(kSamples) / sum(closeness) - colour_sigma;
  // Samples of one colour differ only in the finest texture, which a source of another scale does not share.
  window.scale_mismatch = scale_mismatch(frame, w);
  const float widening =
      kMismatchSigmaGain * window.scale_mismatch * falloff(sum(mixed) * (kMixedWindowFalloff / kSamples));
  const float per_difference = 1.f / ((colour_sigma + kTextureSigmaShare * typical) * (1.f + widening));
  Lanes total = 0.f, grey_total = 0.f, gx_total = 0.f, gy_total = 0.f;
  ELASTICMVS_ROLLED
  for (int k = 0; k < kSamples; k += kLanes) {
    const Lanes weight = falloff(load(window.weight + k) * per_difference + load(exponents + k));
    store(window.weight + k, weight);
    total = total + weight, grey_total = mul_add(weight, load(window.grey + k), grey_total);
    gx_total = mul_add(weight, load(window.gradient_x + k), gx_total);
    gy_total = mul_add(weight, load(window.gradient_y + k), gy_total);
  }
  float sums[4];
  sum_each(total, grey_total, gx_total, gy_total, sums);
  const float scale = 1.f / sums[0], mean_gx = sums[2] * scale, mean_gy = sums[3] * scale;
  window.x = x, window.y = y, window.dilation = dilation, window.mean = sums[1] * scale;
  window.noise = square(matching.noise / kGreyPerTexel);

  Lanes variance = 0.f, along_x = 0.f, along_y = 0.f;
  ELASTICMVS_ROLLED
  for (int k = 0; k < kSamples; k += kLanes) {
    const Lanes grey = load(window.grey + k) - window.mean, weighted = grey * load(window.weight + k) * scale;
    variance = mul_add(weighted, grey, variance);
    along_x = mul_add(weighted, load(window.gradient_x + k), along_x);
    along_y = mul_add(weighted, load(window.gradient_y + k), along_y);
  }
  sum_each(variance, along_x, along_y, 0.f, sums);
  window.variance = sums[0];
  const float per_grey = 1.f / (sums[0] + 1e-3f), gain_x = sums[1] * per_grey, gain_y = sums[2] * per_grey;

  Lanes xx = 0.f, xy = 0.f, yy = 0.f, at_x = 0.f, at_y = 0.f;
  ELASTICMVS_ROLLED
  for (int k = 0; k < kSamples; k += kLanes) {
    const Lanes grey = load(window.grey + k) - window.mean, weight = load(window.weight + k) * scale;
    const Lanes gx = load(window.gradient_x + k) - mean_gx - grey * gain_x, weighted_x = gx * weight;
    const Lanes gy = load(window.gradient_y + k) - mean_gy - grey * gain_y, weighted_y = gy * weight;
    store(window.weight + k, weight), store(window.grey + k, grey * weight);
    store(window.gradient_x + k, weighted_x), store(window.gradient_y + k, weighted_y);
    xx = mul_add(weighted_x, gx, xx), xy = mul_add(weighted_x, gy, xy), yy = mul_add(weighted_y, gy, yy);
    const Lanes energy = mul_add(weighted_x, gx, weighted_y * gy);
    at_x = mul_add(energy, load(window.dx + k), at_x), at_y = mul_add(energy, load(window.dy + k), at_y);
  }
  sum_each(xx, xy, yy, at_x, sums);
  const float per_energy = 1.f / (sums[0] + sums[2] + 1e-6f);
  for (int k = 0; k < 3; ++k) window.structure[k] = sums[k];
  window.texture_dx = sums[3] * per_energy, window.texture_dy = sum(at_y) * per_energy;
}

// Squared steps of the pattern from the window's centre to its texture.
ELASTICMVS_INLINE float off_centre(const Window& window, const Frame& frame) {
  return (square(window.texture_dx) + square(window.texture_dy)) * square(frame.texels.per_step / window.dilation);
}

// The share of the window's variance that a linear ramp explains. A ramp correlates with itself at any depth.
ELASTICMVS_INLINE float ramp_share(const Window& window) {
  PlaneSums<Lanes> points;
  ELASTICMVS_ROLLED
  for (int k = 0; k < kSamples; k += kLanes) {
    const Lanes dx = load(window.dx + k), dy = load(window.dy + k), weighted_grey = load(window.grey + k);
    add_points(points, load(window.weight + k), dx, dy, 0.f);
    points.rx = mul_add(weighted_grey, dx, points.rx), points.ry = mul_add(weighted_grey, dy, points.ry);
  }
  PlaneSums<float> sums = add_up(points);
  add_prior(sums, {}, 0.f, 1e-3f);
  const Plane ramp = solve(sums).plane;
  return clamp((ramp.slope_x * sums.rx + ramp.slope_y * sums.ry) / (window.variance + window.noise), 0.f, 1.f);
}

// Blends texels cells[k] and cells[k] + 1. Times kBlendScale, the result is in texel units.
ELASTICMVS_INLINE Lanes blend_texels(const Texel* texels, const int32_t* cells, Lanes right, Lanes down) {
  Words columns[2];
  load_pairs<sizeof(Texel)>(texels, cells, columns);
  return blend_columns(columns, right, down);
}

// Weighted sums over the source's samples s, taken less the reference's mean.
struct Moments {
  float mean, mean_square, covariance;
  float drift;  // of s times the reference's gradient along `direction`
};

// Per source, the homography that takes (dx, dy, 1) to homogeneous cells of its image.
using Homographies = PerSource[3][3];

// A CPU finds the addresses of many samples before it loads any, so that no load waits for a division. A GPU has other
// threads to run meanwhile, and few registers.
constexpr int kTapBatch = kLanes > 1 ? kSamples : 2;

// Where samples of a window lie in a source.
struct alignas(4 * kLanes) Taps {
  int32_t cells[kTapBatch];
  float right[kTapBatch], down[kTapBatch];

  // Those from sample `first` on, through the homography at `place`.
  ELASTICMVS_INLINE void locate(const Window& window, const Map<const Texel>& image, const Homographies& homographies,
                                int place, int first) {
    const float last_column = float(image.width - 1) * 0.999999f, last_row = float(image.height - 1);
    for (int n = 0; n < kTapBatch; n += kLanes) {
      const Lanes dx = load(window.dx + first + n), dy = load(window.dy + first + n);
      const auto warp = [&](int r) {
        return mul_add(dx, homographies[r][0][place],
                       mul_add(dy, homographies[r][1][place], homographies[r][2][place]));
      };
      const Lanes scale = Lanes(1.f) / warp(2);
      const Lanes u = clamp<Lanes>(warp(0) * scale, 0.f, last_column), v = clamp<Lanes>(warp(1) * scale, 0.f, last_row);
      const Words i = truncate(u), j = truncate(v);
      store(cells + n, cell_index(i, j, image.width));
      store(right + n, u - to_float(i)), store(down + n, v - to_float(j));
    }
  }
};

// With `located`, the first batch of `taps` is in place already.
template <bool kWithDrift = true>
ELASTICMVS_INLINE Moments sample_window(const Window& window, const Map<const Texel>& image,
                                        const Homographies& homographies, int place, Parallax<float> direction,
                                        Taps& taps, bool located) {
  Lanes mean = 0.f, mean_square = 0.f, covariance = 0.f, drift = 0.f;
  ELASTICMVS_ROLLED
  for (int first = 0; first < kSamples; first += kTapBatch) {
    if (first || !located) taps.locate(window, image, homographies, place, first);
    keep_in_memory(taps.cells);
    for (int n = 0, k = first; n < kTapBatch; n += kLanes, k += kLanes) {
      const Lanes blend = blend_texels(image.data, taps.cells + n, load(taps.right + n), load(taps.down + n));
      const Lanes grey = mul_add(blend, kBlendScale, -window.mean), weighted = grey * load(window.weight + k);
      mean = mean + weighted, mean_square = mul_add(weighted, grey, mean_square);
      covariance = mul_add(grey, load(window.grey + k), covariance);
      if (kWithDrift)
        drift = mul_add(
            grey, mul_add(load(window.gradient_x + k), direction.x, load(window.gradient_y + k) * direction.y), drift);
    }
  }
  Moments moments;
  sum_each(mean, mean_square, covariance, drift, &moments.mean);
  return moments;
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
