// What the bindings need of CUDA, free of its headers, so that nvcc never compiles nanobind.
#pragma once

#include <cstdint>
#include <string>

namespace elasticmvs::cuda {

// Empty if the current device can run these kernels; otherwise the reason.
std::string why_unusable();

// Queues the job on the stream, and throws std::runtime_error if CUDA refuses it.
template <class Job>
void launch(const Job& job, int device, uintptr_t stream);

// Runs the same source on the host, as nvcc compiled it, over host memory.
template <class Job>
void run_on_host(const Job& job);

}  // namespace elasticmvs::cuda
