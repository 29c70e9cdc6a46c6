// A perceptron with two hidden layers, from cues to a probability. Its weights are rows of kUnits floats: one per cue
// and the bias, one per unit and the bias, the output's weights, and a row that starts with the output's bias.
#pragma once

#include <string.h>

#include "basics.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kLargestCue = 12.f;

ELASTICMVS_INLINE float support_of(float total) { return total / (total + 1.f); }

// Returns the weights of the next layer.
template <int kInputs, int kUnits>
ELASTICMVS_INLINE const float* dense_layer(const float* weights, const float* inputs, float* outputs) {
  Lanes sums[kUnits / kLanes];
  for (int n = 0; n < kUnits / kLanes; ++n) sums[n] = load(weights + kInputs * kUnits + n * kLanes);
  for (int k = 0; k < kInputs; ++k)
    for (int n = 0; n < kUnits / kLanes; ++n)
      sums[n] = mul_add(inputs[k], load(weights + k * kUnits + n * kLanes), sums[n]);
  for (int n = 0; n < kUnits / kLanes; ++n) store(outputs + n * kLanes, greater(sums[n], Lanes(0.f)));
  return weights + (kInputs + 1) * kUnits;
}

// Training asks for the cues, which go to record `index`.
template <int kUnits, class Cues>
ELASTICMVS_INLINE float probability_from(const Cues& cues, const Model& model, size_t index) {
  constexpr int kInputs = sizeof(Cues) / sizeof(float);
  float inputs[kInputs], first[kUnits], second[kUnits];
  memcpy(inputs, &cues, sizeof cues);
  for (float& input : inputs) input = clamp(input, -kLargestCue, kLargestCue);
  if (model.cues) memcpy(model.cues + index * kInputs, inputs, sizeof inputs);
  const float* weights = dense_layer<kInputs, kUnits>(model.weights, inputs, first);
  weights = dense_layer<kUnits, kUnits>(weights, first, second);
  Lanes total = 0.f;
  for (int n = 0; n < kUnits; n += kLanes) total = mul_add(load(second + n), load(weights + n), total);
  return 1.f / (1.f + expf(-sum(total) - weights[kUnits]));
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
