// Sharing a job's rows among the cores that other callers leave free.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <vector>

namespace elasticmvs {

struct Cores {
  explicit Cores(int count) : count(count), free(count) {}
  const int count;
  std::atomic<int> free;  // negative while a helper has yet to make way for a caller
  std::atomic<bool> stopped{false};
};

// The caller always works on its own job. So while each core has a view of its own, no thread waits for
// another; cores that fall idle are taken on as helpers.
inline void share_rows(Cores& cores, int rows, const std::function<void(int, int)>& run_rows) {
  const int band = std::clamp(rows / (4 * cores.count), 1, 16);
  std::atomic<int> next{0};
  const auto run_band = [&] {
    const int begin = cores.stopped ? rows : next.fetch_add(band);
    if (begin < rows) run_rows(begin, std::min(begin + band, rows));
    return begin < rows;
  };
  const auto help = [&] {
    while (cores.free >= 0 && run_band()) continue;
    ++cores.free;
  };
  std::vector<std::thread> helpers;
  helpers.reserve(2 * cores.count);
  --cores.free;
  do {
    while (cores.free > 0 && next + int(helpers.size()) * band < rows && helpers.size() < helpers.capacity()) {
      --cores.free;
      try {
        helpers.emplace_back(help);
      } catch (const std::system_error&) {
        ++cores.free;  // the system gives no more threads; those that run do all the rows
        break;
      }
    }
  } while (run_band());
  ++cores.free;
  for (std::thread& helper : helpers) helper.join();
  if (next < rows) throw std::runtime_error("the kernel was stopped");
}

}  // namespace elasticmvs
