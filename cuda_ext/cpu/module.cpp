// elasticmvs.native._cpu: picks the instruction set and shares a job's rows among threads.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <string>
#include <vector>

#include "../python/methods.h"
#include "threads.h"

#if defined(ELASTICMVS_X86) && defined(_MSC_VER)
#include <intrin.h>
#endif

namespace elasticmvs {

namespace portable {
template <class Job>
void run_rows(const Job&, int begin, int end);
}
namespace avx2 {
template <class Job>
void run_rows(const Job&, int begin, int end);
}
namespace avx512 {
template <class Job>
void run_rows(const Job&, int begin, int end);
}

namespace {

// Fastest first.
std::vector<std::string> instruction_sets() {
#if !defined(ELASTICMVS_X86)
  const bool avx2 = false, avx512 = false;
#elif defined(_MSC_VER)
  int basic[4], extended[4];
  __cpuid(basic, 1), __cpuidex(extended, 7, 0);
  const auto has = [](unsigned long long bits, unsigned long long wanted) { return (bits & wanted) == wanted; };
  const auto saved = has(basic[2], 1 << 27) ? _xgetbv(0) : 0;  // the registers that the system saves
  const bool avx2 = has(saved, 6) && has(basic[2], 1 << 12) && has(extended[1], 1 << 5);
  const bool avx512 = avx2 && has(saved, 0xe6) && has(extended[1], 0xc0030000);  // F, DQ, BW and VL
#else
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
#endif
  if (avx512) return {"avx512", "avx2", "portable"};
  if (avx2) return {"avx2", "portable"};
  return {"portable"};
}

nb::dict constants() {
  nb::dict all;
#define ELASTICMVS_EXPORT(name) all[#name] = name;
  ELASTICMVS_FOR_EACH_CONSTANT(ELASTICMVS_EXPORT)
  all["kPatternX"] = std::vector<int> ELASTICMVS_PATTERN_X;
  all["kPatternY"] = std::vector<int> ELASTICMVS_PATTERN_Y;
  return all;
}

class CpuRunner {
 public:
  using Device = nb::device::cpu;

  CpuRunner(const std::string& instruction_set, int threads) : instruction_set_(instruction_set), cores_(threads) {
    const auto usable = instruction_sets();
    if (std::find(usable.begin(), usable.end(), instruction_set) == usable.end())
      throw nb::value_error(("this processor cannot run " + instruction_set).c_str());
    if (threads < 1 || threads > 4096) throw nb::value_error("threads must lie between 1 and 4096");
  }

  void set_stopped(bool stopped) { cores_.set_stopped(stopped); }

  bool owns(int /*device_id*/) const { return true; }

  template <class Job>
  void launch(const Job& job) {
    auto* run_rows = &portable::run_rows<Job>;
#ifdef ELASTICMVS_X86
    if (instruction_set_ == "avx2") run_rows = &avx2::run_rows<Job>;
    if (instruction_set_ == "avx512") run_rows = &avx512::run_rows<Job>;
#endif
    cores_.share_rows(job.extent.height, [&](int begin, int end) { run_rows(job, begin, end); });
  }

 private:
  std::string instruction_set_;
  Cores cores_;
};

}  // namespace
}  // namespace elasticmvs

NB_MODULE(_cpu, module) {
  using namespace elasticmvs;
  module.attr("CONSTANTS") = constants();
  module.def("instruction_sets", &instruction_sets);
  bind_jobs(nb::class_<CpuRunner>(module, "Runner")
                .def(nb::init<const std::string&, int>())
                .def("set_stopped", &CpuRunner::set_stopped));
}
