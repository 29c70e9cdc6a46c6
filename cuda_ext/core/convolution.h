// One layer of the embedding network. A call computes kTilePixels pixels of a row.
#pragma once

#include "basics.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr int kTilePixels = kLanes == 16 ? 8 : kLanes == 8 ? 6 : 3;  // as many as the registers hold

// kChannels outputs from `first_channel` on. Pixels outside the input read `zeros`.
template <int kChannels>
ELASTICMVS_INLINE void convolve_tile(const ConvolveJob& job, int first_pixel, int row, int first_channel,
                                     const float* zeros) {
  constexpr int kVectors = kChannels / kLanes;
  const int shift = job.skip ? 1 : 0, pad = job.kernel / 2;
  const float* weights = job.weights + first_channel;
  Lanes sums[kTilePixels][kVectors];
  for (int n = 0; n < kVectors; ++n)
    for (int p = 0; p < kTilePixels; ++p)
      sums[p][n] = load(weights + job.kernel * job.kernel * job.inputs * job.outputs + n * kLanes);

  for (int down = 0; down < job.kernel; ++down) {
    const int j = (row * job.stride >> shift) + down - pad;
    if (j < 0 || j >= job.input.height) continue;
    const float* line = job.input.data + size_t(j * job.input.width) * job.inputs;
    for (int across = 0; across < job.kernel; ++across) {
      const float* pixels[kTilePixels];
      for (int p = 0; p < kTilePixels; ++p) {
        const int i = ((first_pixel + p) * job.stride >> shift) + across - pad;
        pixels[p] = unsigned(i) < unsigned(job.input.width) ? line + i * job.inputs : zeros;
      }
      const float* weight = weights + (down * job.kernel + across) * job.inputs * job.outputs;
      for (int channel = 0; channel < job.inputs; ++channel, weight += job.outputs)
        for (int p = 0; p < kTilePixels; ++p)
          for (int n = 0; n < kVectors; ++n)
            sums[p][n] = mul_add(pixels[p][channel], load(weight + n * kLanes), sums[p][n]);
    }
  }

  for (int p = 0; p < kTilePixels; ++p)
    for (int n = 0; n < kVectors; ++n) {
      if (first_pixel + p >= job.output.width) continue;
      const size_t offset = size_t(row * job.output.width + first_pixel + p) * job.outputs + first_channel + n * kLanes;
      const Lanes value = job.skip ? sums[p][n] + load(job.skip + offset) : sums[p][n];
      store(job.output.data + offset, job.relu ? greater(value, Lanes(0.f)) : value);
    }
}

#ifdef __CUDACC__
static __device__ const float kDeviceZeros[kMaxChannels] = {};
#endif
static const float kHostZeros[kMaxChannels] = {};

ELASTICMVS_FUNCTION void run(const ConvolveJob& job, int tile, int row) {
#ifdef __CUDA_ARCH__
  const float* zeros = kDeviceZeros;
#else
  const float* zeros = kHostZeros;
#endif
  int channel = 0;
  if constexpr (kLanes == 16)
    for (; channel + 32 <= job.outputs; channel += 32) convolve_tile<32>(job, tile * kTilePixels, row, channel, zeros);
  for (; channel < job.outputs; channel += 16) convolve_tile<16>(job, tile * kTilePixels, row, channel, zeros);
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
