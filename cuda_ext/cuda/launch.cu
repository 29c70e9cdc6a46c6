// The loop over pixels on a GPU: one thread per call of run().
#include <cuda_runtime.h>

#include <algorithm>
#include <stdexcept>

#define ELASTICMVS_TARGET cuda
#define ELASTICMVS_LANE_COUNT 1
#include "../core/lanes_plain.h"
// The kernels need Lanes.
#include "../core/kernels.h"
#include "launch.h"

namespace elasticmvs::cuda {
namespace {

constexpr int kBlockWidth = 16;           // threads
constexpr int kBlockHeight = 8;           // threads
constexpr int kLeastBlocks = 4;           // per multiprocessor, which leaves a thread 128 registers
constexpr int kCellsPerLaunch = 1 << 19;  // short enough for a desktop's watchdog on a small GPU

// __grid_constant__ lets threads index the job's sources in place, without a copy each.
template <class Job>
__global__ void __launch_bounds__(kBlockWidth* kBlockHeight, kLeastBlocks)
    run_band(const __grid_constant__ Job job, int columns, int begin, int end) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x, row = begin + blockIdx.y * blockDim.y + threadIdx.y;
  if (column < columns && row < end) run(job, column, row);
}

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

int blocks(int cells, int block) { return (cells + block - 1) / block; }

}  // namespace

int driver_version() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

int runtime_version() { return CUDART_VERSION; }

bool has_device() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  cudaGetLastError();  // clears it
  return status != cudaErrorNoDevice && status != cudaErrorStubLibrary;
}

std::string why_unusable() {
  cudaFuncAttributes attributes;
  const cudaError_t status = cudaFuncGetAttributes(&attributes, run_band<SweepJob>);
  cudaGetLastError();  // clears it
  return status == cudaSuccess ? "" : cudaGetErrorString(status);
}

template <class Job>
void launch(const Job& job, int device, uintptr_t stream) {
  static_assert(sizeof(Job) + 3 * sizeof(int) <= 4096, "kernel arguments are limited to 4 KB");
  check(cudaSetDevice(device));
  const int columns = calls_per_row(job);
  const int band = kBlockHeight * std::max(1, kCellsPerLaunch / (kBlockHeight * job.extent.width));
  for (int begin = 0; begin < job.extent.height; begin += band) {
    const int end = std::min(begin + band, job.extent.height);
    const dim3 grid(blocks(columns, kBlockWidth), blocks(end - begin, kBlockHeight));
    run_band<<<grid, dim3(kBlockWidth, kBlockHeight), 0, reinterpret_cast<cudaStream_t>(stream)>>>(job, columns, begin,
                                                                                                   end);
    check(cudaGetLastError());
  }
}

template <class Job>
void run_on_host(const Job& job) {
  for (int row = 0; row < job.extent.height; ++row)
    for (int column = 0; column < calls_per_row(job); ++column) run(job, column, row);
}

#define ELASTICMVS_INSTANTIATE(Job)                 \
  template void launch(const Job&, int, uintptr_t); \
  template void run_on_host(const Job&);
ELASTICMVS_FOR_EACH_JOB(ELASTICMVS_INSTANTIATE)

}  // namespace elasticmvs::cuda
