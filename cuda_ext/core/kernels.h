// Every job's run(job, column, row). Include a Lanes header first.
#pragma once

#include "confidence.h"
#include "convolution.h"
#include "fusion.h"
#include "parts.h"
#include "pool.h"
#include "sweep.h"
#include "track.h"
#include "trim.h"
#include "upsample.h"

namespace elasticmvs::ELASTICMVS_TARGET {

// How many calls of run() cover one row.
template <class Job>
inline int calls_per_row(const Job& job) {
  return job.extent.width;
}
inline int calls_per_row(const ConvolveJob& job) { return (job.extent.width + kTilePixels - 1) / kTilePixels; }
inline int calls_per_row(const AgreeJob& job) { return (job.extent.width + kLanes - 1) / kLanes; }
inline int calls_per_row(const ClaimJob& job) { return (job.extent.width + kLanes - 1) / kLanes; }

}  // namespace elasticmvs::ELASTICMVS_TARGET
