// What the bindings need of CUDA, free of its headers, so that nvcc never compiles nanobind.
#pragma once

#include <cstdint>
#include <string>

namespace elasticmvs::cuda {

// 1000 major + 10 minor, of the newest CUDA that the driver supports. It is 0 without a driver.
int driver_version();

// Likewise, of the CUDA that this was built with.
int runtime_version();

// False if the driver says that there is no GPU, or is the toolkit's stub.
bool has_device();

// Empty if the current device can run these kernels; otherwise the reason.
std::string why_unusable();

// Queues the job on the stream, and throws std::runtime_error if CUDA refuses it.
template <class Job>
void launch(const Job& job, int device, uintptr_t stream);

// Runs the same source on the host, as nvcc compiled it, over host memory.
template <class Job>
void run_on_host(const Job& job);

}  // namespace elasticmvs::cuda
