// The loop over pixels, instantiated for every job in the including file's instruction set.
#pragma once

#include "../core/kernels.h"

namespace elasticmvs::ELASTICMVS_TARGET {

// Tile by tile: the rows of a large image and its sources would not stay in the cache.
constexpr int kTileCalls = 16;

template <class Job>
void run_rows(const Job& job, int begin, int end) {
  const int calls = calls_per_row(job);
  for (int first = 0; first < calls; first += kTileCalls)
    for (int row = begin; row < end; ++row)
      for (int call = first; call < lesser(first + kTileCalls, calls); ++call) run(job, call, row);
}

#define ELASTICMVS_INSTANTIATE(Job) template void run_rows(const Job&, int, int);
ELASTICMVS_FOR_EACH_JOB(ELASTICMVS_INSTANTIATE)

}  // namespace elasticmvs::ELASTICMVS_TARGET
