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
#define ELASTICMVS_BY_SPAN(Job) \
  inline int calls_per_row(const Job& job) { return (job.extent.width + kLanes - 1) / kLanes; }
ELASTICMVS_BY_SPAN(CheckConsistencyJob)
ELASTICMVS_BY_SPAN(DeduplicateJob)
ELASTICMVS_BY_SPAN(BlendColoursJob)
ELASTICMVS_BY_SPAN(ConfidenceJob)
ELASTICMVS_BY_SPAN(EvaluatePlanesJob)
ELASTICMVS_BY_SPAN(InitialiseJob)
ELASTICMVS_BY_SPAN(SweepJob)
ELASTICMVS_BY_SPAN(TrackJob)
ELASTICMVS_BY_SPAN(JudgeNodesJob)
ELASTICMVS_BY_SPAN(JudgePixelsJob)
ELASTICMVS_BY_SPAN(UpsamplePlanesJob)
ELASTICMVS_BY_SPAN(UpsampleEmbeddingJob)

}  // namespace elasticmvs::ELASTICMVS_TARGET
