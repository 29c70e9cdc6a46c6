// Every job's run(job, column, row). Include a Lanes header first.
#pragma once

#include "colours.h"
#include "confidence.h"
#include "convolution.h"
#include "decision.h"
#include "fusion.h"
#include "prior.h"
#include "propagation.h"
#include "refinement.h"
#include "track.h"
#include "upsample.h"

namespace elasticmvs::ELASTICMVS_TARGET {

// How many calls of run() cover one row.
template <class Job>
inline int calls_per_row(const Job& job) {
  return job.extent.width;
}
inline int calls_per_row(const ConvolveJob& job) { return (job.extent.width + kTilePixels - 1) / kTilePixels; }
inline int calls_per_row(const CheckConsistencyJob& job) { return (job.extent.width + kLanes - 1) / kLanes; }
inline int calls_per_row(const BlendColoursJob& job) { return (job.extent.width + kLanes - 1) / kLanes; }
inline int calls_per_row(const DeduplicateJob& job) { return (job.extent.width + kLanes - 1) / kLanes; }

}  // namespace elasticmvs::ELASTICMVS_TARGET
