// One layer of the embedding network. A call computes kTilePixels pixels of a row.
#pragma once

#include "basics.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr int kTilePixels = kLanes == 8 ? 6 : 3;  // as many as the registers hold

// kChannels outputs from `first_channel` on. A tile that touches no border reads without checks.
template <int kChannels, bool kInterior>
ELASTICMVS_INLINE void convolve_tile(const ConvolveJob& job, int first_pixel, int row, int first_channel) {
  constexpr int kVectors = kChannels / kLanes;
  const int shift = job.skip ? 1 : 0, pad = job.kernel / 2;
  const float* weights = job.weights + first_channel;
  Lanes sums[kTilePixels][kVectors];
  for (int n = 0; n < kVectors; ++n)
    for (int p = 0; p < kTilePixels; ++p)
      sums[p][n] = load(weights + job.kernel * job.kernel * job.inputs * job.outputs + n * kLanes);

  for (int tap = 0; tap < job.kernel * job.kernel; ++tap) {
    const int j = (row * job.stride >> shift) + tap / job.kernel - pad;
    if (j < 0 || j >= job.input.height) continue;
    const float* pixels[kTilePixels];
    bool inside[kTilePixels];
    for (int p = 0; p < kTilePixels; ++p) {
      const int i = ((first_pixel + p) * job.stride >> shift) + tap % job.kernel - pad;
      inside[p] = kInterior || (i >= 0 && i < job.input.width);
      pixels[p] = job.input.data + size_t(j * job.input.width + (inside[p] ? i : 0)) * job.inputs;
    }
    const float* weight = weights + tap * job.inputs * job.outputs;
    for (int channel = 0; channel < job.inputs; ++channel, weight += job.outputs)
      for (int p = 0; p < kTilePixels; ++p) {
        const Lanes value = inside[p] ? pixels[p][channel] : 0.f;
        for (int n = 0; n < kVectors; ++n) sums[p][n] = mul_add(value, load(weight + n * kLanes), sums[p][n]);
      }
  }

  for (int p = 0; p < kTilePixels; ++p)
    for (int n = 0; n < kVectors; ++n) {
      if (!kInterior && first_pixel + p >= job.output.width) continue;
      const size_t offset = size_t(row * job.output.width + first_pixel + p) * job.outputs + first_channel + n * kLanes;
      const Lanes value = job.skip ? sums[p][n] + load(job.skip + offset) : sums[p][n];
      store(job.output.data + offset, job.relu ? greater(value, Lanes(0.f)) : value);
    }
}

template <bool kInterior>
ELASTICMVS_FUNCTION void convolve_channels(const ConvolveJob& job, int first_pixel, int row) {
  int channel = 0;
  for (; channel + 16 <= job.outputs; channel += 16) convolve_tile<16, kInterior>(job, first_pixel, row, channel);
  if (channel < job.outputs) convolve_tile<8, kInterior>(job, first_pixel, row, channel);
}

ELASTICMVS_FUNCTION void run(const ConvolveJob& job, int tile, int row) {
  const int first = tile * kTilePixels;
  if (first > 0 && first + kTilePixels < job.output.width) return convolve_channels<true>(job, first, row);
  convolve_channels<false>(job, first, row);
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
