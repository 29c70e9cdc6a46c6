// The learned decision: the probability that a plane's depth is right, from the cues of cues.h. Nodes are judged from
// their windows, and pixels then from the nodes' probabilities.
#pragma once

#include "confidence.h"
#include "model.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kAlikeColourSigma = 25.f;  // colour levels, summed over the channels

// 1 at no error, and a half at about 1.
template <class T>
ELASTICMVS_INLINE T closeness(T error) {
  return square(T(2.f) / (square(error) + 2.f));
}

// 0 up to an error of 1, and nearly 1 from 4.
ELASTICMVS_INLINE Lanes excess(Lanes error) { return Lanes(1.f) - closeness(greater(error - 1.f, Lanes(0.f)) * 0.7f); }

// Byte `kByte` of the last field of nodes, from 0 to 1.
template <int kByte>
ELASTICMVS_INLINE Lanes share_in(Lanes field) {
  return bit_field<8 * kByte, 8>(bits_of(field)) * (1.f / kFullShare);
}

ELASTICMVS_FUNCTION VoteCues votes_on(const Frame& frame, ImagePoint<float> point, float per_pixel) {
  const Sources& sources = frame.sources;
  const ImagePoint<Lanes> here{point.x, point.y, point.w};
  Lanes sums[11];
  for (Lanes& total : sums) total = 0.f;
  for (int first = 0; first < sources.count; first += kLanes) {
    const Link<Lanes> link = links_from(sources, first);
    const ImagePoint<Lanes> there = transfer_point(link.there, here);
    const SourceNodes nodes = nodes_at(sources, first, there);
    const Lanes seen = is_in_view(sources, first, there);
    const Lanes error = if_less(0.f, seen, (nodes.w / there.w - 1.f) * (1.f / frame.tolerance), 0.f);
    const Lanes agrees = seen * closeness(error), through = excess(Lanes(0.f) - error), hides = excess(error);
    const Lanes photometric = share_in<0>(nodes.shares), probability = share_in<2>(nodes.shares);
    const Parallax<Lanes> parallax = parallax_at(link, here);
    const Lanes each[11] = {seen * 0.5f,
                            agrees * 0.5f,
                            seen * closeness(error * 4.f),
                            agrees * root(square(parallax.x) + square(parallax.y)),
                            agrees * photometric,
                            agrees * probability,
                            agrees * share_in<3>(nodes.shares),
                            through * photometric,
                            through * probability,
                            hides * photometric,
                            hides * probability};
    for (int k = 0; k < 11; ++k) sums[k] = sums[k] + each[k];
  }
  float totals[12];
  sum_each(sums[0], sums[1], sums[2], sums[3], totals), sum_each(sums[4], sums[5], sums[6], sums[7], totals + 4);
  sum_each(sums[8], sums[9], sums[10], 0.f, totals + 8);
  const float disparity = logf(1.f + totals[3] * point.w * per_pixel);
  for (float& total : totals) total = support_of(total);
  totals[3] = disparity;
  VoteCues votes;
  memcpy(&votes, totals, sizeof votes);
  return votes;
}

// From the samples `first` to `last` of the window's pattern, `spread` nodes apart.
ELASTICMVS_INLINE ContextCues context_of(const Frame& frame, const Map<const Node>& nodes, int i, int j, int first,
                                         int last, float spread) {
  const Plane plane = at(nodes, i, j).plane;
  const Appearance own = appearance_at(frame, float(i) * nodes.step, float(j) * nodes.step);
  const float cells_per_node = nodes.step * frame.colours.per_step;
  Lanes sums[8];
  for (Lanes& total : sums) total = 0.f;
  for (int k = first; k < last; k += kLanes) {
    const PatternSamples samples = samples_around(frame, nodes, i, j, k, spread, cells_per_node);
    Lanes fields[4];
    gather_records(nodes.data, samples.node, fields);
    Lanes distance = colour_distance(frame.colours, samples.cell, own.colour) * (1.f / kAlikeColourSigma);
    if (frame.embedding.data)
      distance = mul_add(embedding_distance(frame.embedding.data, samples.cell, own.embedding),
                         1.f / frame.part_radius_squared, distance);
    const Lanes alike = falloff(distance), probability = share_in<2>(fields[3]);
    const Lanes trust = if_less(0.f, probability, probability, share_in<1>(fields[3]));
    const Lanes expected = mul_add(samples.dx, plane.slope_x, mul_add(samples.dy, plane.slope_y, plane.w));
    const Lanes error = (fields[0] - expected) * (1.f / (frame.tolerance * plane.w));
    const Lanes on = closeness(error), behind = excess(error * -0.5f);
    const Lanes each[8] = {trust,          alike * trust, alike, alike * on, trust * on, trust * excess(error * 0.5f),
                           trust * behind, alike * behind};
    for (int n = 0; n < 8; ++n) sums[n] = sums[n] + each[n];
  }
  float t[8];
  sum_each(sums[0], sums[1], sums[2], sums[3], t), sum_each(sums[4], sums[5], sums[6], sums[7], t + 4);
  const float all = 1.f / float(last - first), alike = 1.f / (t[2] + 0.1f);
  return {t[0] * all, t[1] * alike, t[2] * all, t[3] * alike, t[4] * all, t[5] * all, t[6] * all, t[7] * alike};
}

// The logarithm of a length in w, over the tolerance.
ELASTICMVS_INLINE float log_tolerances(const Frame& frame, float length, float w) {
  return logf(length / (frame.tolerance * w) + 0.02f);
}

ELASTICMVS_FUNCTION MatchCues match_of(const Frame& frame, const Matching& matching, float x, float y, Plane plane,
                                       float dilation) {
  Window window;
  ViewCosts views;
  reference_window(window, frame, matching, x, y, plane.w, dilation);
  evaluate_hypothesis(views, window, frame, matching, plane, INFINITY, frame.sources.count);
  const Measurement measured = measure(views, window, frame, plane.w);
  float total = 0, seen = 1e-3f, negated[kMaxSources];
  for (int s = 0; s < frame.sources.count; ++s)
    total += views.correlation[s], seen += views.photometric[s] < kUnseenCost, negated[s] = -views.correlation[s];
  const float best = -Smallest<2>(0.f, negated, frame.sources.count).mean(lesser(2, frame.sources.count));
  const float variance = (window.variance + window.noise) * square(kGreyPerTexel);
  const float step = measured.w - moved(plane, window.texture_dx, window.texture_dy).w;
  return {best,
          total / seen,
          0.5f * logf(variance),
          0.5f * logf(variance * (1.001f - best)),
          ramp_share(window),
          sqrtf(off_centre(window, frame)),
          log_tolerances(frame, 1.f / sqrtf(measured.information + 1.f / square(plane.w)), plane.w),
          log_tolerances(frame, fabsf(step), plane.w)};
}

// The logarithm of the disparity in the typical source, in pixels.
ELASTICMVS_INLINE float log_disparity(const Frame& frame, float x, float y, float w, float per_pixel) {
  return logf(1.f + w * typical_parallax(frame, x, y, w) * per_pixel);
}

// The cosine between a plane's normal and the ray.
ELASTICMVS_INLINE float facing_at(Plane plane, const Pinhole& camera, float x, float y) {
  const Vec3 ray = ray_at(camera, x, y);
  return -dot(normal_of(plane, camera, x, y), ray) / length(ray);
}

ELASTICMVS_INLINE float brightness_of(Colour colour) {
  return float(sum_of_byte_gaps(colour.channels & 0xffffff, 0)) * (1.f / (3 * 255));
}

// Near 1 where a colour is black or white, and so hides its texture.
ELASTICMVS_INLINE float clipping_of(Colour colour) {
  return square(square(square(square(2.f * brightness_of(colour) - 1.f))));
}

ELASTICMVS_FUNCTION void run(const JudgeNodesJob& job, int i, int j) {
  const Frame& frame = job.frame;
  const Node& node = at(job.nodes, i, j);
  const Plane plane = node.plane;
  const float x = float(i) * job.nodes.step, y = float(j) * job.nodes.step, cell = frame.texels.step;
  const Colour colour = nearest(frame.colours, x, y);
  const PlanePrior prior = job.priors.data ? at(job.priors, i, j) : PlanePrior{};
  const auto edge = [&](float cells) {
    return frame.embedding.data ? sqrtf(embedding_spread(frame.embedding, x, y, cells * cell)) : 0.f;
  };
  const NodeCues cues{match_of(frame, job.matching, x, y, plane, 1.f),
                      match_of(frame, job.matching, x, y, plane, kPartDilation),
                      votes_on(frame, {x, y, plane.w}, 1.f / cell),
                      context_of(frame, job.nodes, i, j, 0, kSamples, 3.f * cell * job.nodes.per_step),
                      share_of(node.photometric),
                      share_of(node.confidence),
                      share_of(node.probability),
                      share_of(node.prior),
                      log_disparity(frame, x, y, plane.w, 1.f / cell),
                      facing_at(plane, frame.camera, x, y),
                      scale_mismatch(frame, plane.w),
                      brightness_of(colour),
                      clipping_of(colour),
                      edge(2.f),
                      edge(6.f),
                      prior.probability,
                      prior.probability * closeness((plane.w - prior.plane.w) / (frame.tolerance * plane.w)),
                      prior.probability * log_tolerances(frame, sqrtf(prior.variance), plane.w),
                      prior.rival,
                      prior.no_surface,
                      logf(100.f * frame.tolerance)};
  const float probability = probability_from<kNodeUnits>(cues, job.model, size_t(j * job.nodes.width + i));
  // 0 stands for a node that has not been judged.
  (at(job.judged, i, j) = node).probability = is_masked(colour) ? 1 : greater(byte_of(probability), uint8_t(1));
}

ELASTICMVS_FUNCTION void run(const JudgePixelsJob& job, int i, int j) {
  const Frame& frame = job.frame;
  const Node& node = at(job.nodes, i, j);
  const float x = float(i) * job.nodes.step, y = float(j) * job.nodes.step, per_cell = 1.f / job.cell;
  const Vec3 factors = at(job.factors, i, j);
  const PixelCues cues{votes_on(frame, {x, y, node.plane.w}, per_cell),
                       context_of(frame, job.nodes, i, j, kSamples / 2, kSamples - 8, 1.5f),
                       factors.x,
                       factors.y,
                       factors.z,
                       share_of(node.probability),
                       logf((float(node.probability) + 0.5f) / (kFullShare + 0.5f - float(node.probability))),
                       share_of(node.prior),
                       log_disparity(frame, x, y, node.plane.w, per_cell),
                       facing_at(node.plane, frame.camera, x, y),
                       logf(100.f * frame.tolerance)};
  const float probability = probability_from<kPixelUnits>(cues, job.model, size_t(j * job.nodes.width + i));
  at(job.decisions, i, j) = {is_masked(nearest(frame.colours, x, y)) ? 0.f : probability, float(node.prior > 0)};
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
