// elasticmvs.native._cuda: the jobs on a GPU, and on the host for machines that have none to test on.
#include <nanobind/stl/string.h>

#include "../python/methods.h"
#include "launch.h"

namespace elasticmvs {
namespace {

struct CudaRunner {
  using Device = nb::device::cuda;
  int device;
  uintptr_t stream;

  bool owns(int device_id) const { return device_id == device; }

  template <class Job>
  void launch(const Job& job) {
    cuda::launch(job, device, stream);
  }
};

struct HostRunner {
  using Device = nb::device::cpu;

  bool owns(int /*device_id*/) const { return true; }

  template <class Job>
  void launch(const Job& job) {
    cuda::run_on_host(job);
  }
};

}  // namespace
}  // namespace elasticmvs

NB_MODULE(_cuda, module) {
  using namespace elasticmvs;
  module.def("driver_version", &cuda::driver_version);
  module.def("runtime_version", &cuda::runtime_version);
  module.def("has_device", &cuda::has_device);
  module.def("why_unusable", &cuda::why_unusable);
  bind_jobs(nb::class_<CudaRunner>(module, "Runner").def(nb::init<int, uintptr_t>()));
  bind_jobs(nb::class_<HostRunner>(module, "HostRunner").def(nb::init<>()));
}
