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

ELASTICMVS_FUNCTION VoteCues<Lanes> votes_on(const Frame& frame, ImagePoint<Lanes> here, float per_pixel) {
  Lanes sums[11];
  for (Lanes& total : sums) total = 0.f;
  for (int s = 0; s < frame.sources.count; ++s) {
    const OneSource source{frame.sources, s};
    const Link<Lanes> link = link_of(source);
    const ImagePoint<Lanes> there = transfer_point(link.there, here);
    const SourceNodes nodes = nodes_at(source, there);
    const Lanes seen = is_in_view(source, there);
    const Lanes error = if_less(0.f, seen, (nodes.w / there.w - 1.f) * (1.f / frame.tolerance), 0.f);
    const Lanes agrees = seen * closeness(error), off = excess(magnitude(error));
    const Lanes through = if_less(error, 0.f, off, 0.f), hides = off - through;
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
  const Lanes disparity = rough_log(mul_add(sums[3], here.w * per_pixel, 1.f));
  for (Lanes& total : sums) total = support_of(total);
  return {sums[0], sums[1], sums[2], disparity, sums[4], sums[5], sums[6], sums[7], sums[8], sums[9], sums[10]};
}

// From `count` samples of the window's pattern from `first` on, `spread` nodes apart.
ELASTICMVS_FUNCTION ContextCues<Lanes> context_of(const Frame& frame, const Map<const Node>& nodes, const Span& span,
                                                  const SpanNodes& own, int first, int count, float spread) {
  const Appearances appearances(frame, own.x, own.y);
  const Lanes per_w = Lanes(1.f / frame.tolerance) / own.w;
  Lanes sums[8];
  for (Lanes& total : sums) total = 0.f;
  for (int k = first; k < first + count; ++k) {
    const auto offset = [&](int axis) { return int(floorf(pattern_of(axis)[k] * spread + 0.5f)); };
    const SpanNodes other(nodes, span, offset(0), offset(1));
    const Lanes alike = falloff(appearances.distance(Appearances(frame, other.x, other.y), 1.f / kAlikeColourSigma,
                                                     1.f / frame.part_radius_squared));
    const Lanes probability = share_in<2>(other.shares);
    const Lanes trust = if_less(0.f, probability, probability, share_in<1>(other.shares));
    const Lanes expected = mul_add(other.x - own.x, own.slope_x, mul_add(other.y - own.y, own.slope_y, own.w));
    const Lanes error = (other.w - expected) * per_w, on = closeness(error), off = excess(magnitude(error) * 0.5f);
    const Lanes behind = if_less(error, 0.f, off, 0.f);
    const Lanes each[8] = {trust,      alike * trust,          alike,          alike * on,
                           trust * on, trust * (off - behind), trust * behind, alike * behind};
    for (int n = 0; n < 8; ++n) sums[n] = sums[n] + each[n];
  }
  const Lanes all = 1.f / float(count), alike = Lanes(1.f) / (sums[2] + 0.1f);
  return {sums[0] * all, sums[1] * alike, sums[2] * all, sums[3] * alike,
          sums[4] * all, sums[5] * all,   sums[6] * all, sums[7] * alike};
}

// The logarithm of a length in w, over the tolerance.
template <class T>
ELASTICMVS_INLINE T log_tolerances(const Frame& frame, T length, T w) {
  return logarithm(length / (w * frame.tolerance) + 0.02f);
}

// In the lanes that are `wanted`; the others keep what `cues` holds.
ELASTICMVS_FUNCTION void match_cues(MatchCues<Lanes>& cues, const Frame& frame, const Matching& matching,
                                    const SpanNodes& nodes, Lanes wanted, float dilation) {
  if (!positive_lanes(wanted)) return;
  Windows windows(frame, matching, nodes);
  ViewCosts views;
  windows.take(frame, matching.colour_sigma, wanted, dilation);
  evaluate_hypothesis(views, windows, frame, matching, nodes.planes(), wanted);
  const Measurements measured = measure(views, windows, frame, nodes.w);
  Lanes total = 0.f, seen = 1e-3f;
  for (int s = 0; s < frame.sources.count; ++s)
    total = total + views.in[s].correlation, seen = seen + is_less(views.in[s].photometric, kUnseenCost);
  const Lanes best = Lanes(0.f) - best_correlations(views, frame).mean(frame.sources.count);
  const Lanes variance = (windows.variance + windows.noise) * square(kGreyPerTexel);
  const Lanes step = measured.w - moved(nodes.planes(), windows.texture_dx, windows.texture_dy).w;
  const Lanes deviation = Lanes(1.f) / root(measured.information + Lanes(1.f) / square(nodes.w));
  const auto set = [&](Lanes& cue, Lanes value) { cue = where(wanted, value, cue); };
  set(cues.best, best), set(cues.typical, total / seen);
  set(cues.texture, logarithm(variance) * 0.5f), set(cues.noise, logarithm(variance * (Lanes(1.001f) - best)) * 0.5f);
  set(cues.ramp, windows.ramp), set(cues.off_centre, root(windows.off_centre));
  set(cues.deviation, log_tolerances(frame, deviation, nodes.w)),
      set(cues.step, log_tolerances(frame, magnitude(step), nodes.w));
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
  return float(sum_of_byte_gaps(colour.channels & 0xffffff, 0u)) * (1.f / (3 * 255));
}

// Near 1 where a colour is black or white, and so hides its texture.
ELASTICMVS_INLINE float clipping_of(Colour colour) {
  return square(square(square(square(2.f * brightness_of(colour) - 1.f))));
}

ELASTICMVS_FUNCTION NodeCues node_cues(const JudgeNodesJob& job, int i, int j) {
  const Frame& frame = job.frame;
  const Node& node = at(job.nodes, i, j);
  const Plane plane = node.plane;
  const float x = float(i) * job.nodes.step, y = float(j) * job.nodes.step, cell = frame.texels.step;
  const Colour colour = nearest(frame.colours, x, y);
  const PlanePrior prior = job.priors.data ? at(job.priors, i, j) : PlanePrior{};
  const auto edge = [&](float cells) {
    return frame.embedding.data ? sqrtf(embedding_spread(frame.embedding, x, y, cells * cell)) : 0.f;
  };
  return {share_of(node.photometric),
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
}

ELASTICMVS_FUNCTION void run(const JudgeNodesJob& job, int span_index, int j) {
  const Frame& frame = job.frame;
  const Span span(span_index, j, job.nodes.width);
  const SpanNodes nodes(job.nodes, span);
  const Lanes unmasked = is_unmasked(frame, nodes.x, nodes.y);
  if (!positive_lanes(unmasked) && !job.model.cues)
    return span.write(job.judged, nodes.w, nodes.slope_x, nodes.slope_y,
                      packed_shares(0.f, 0.f, 1.f / kFullShare, 0.f));
  struct {
    MatchCues<Lanes> narrow, wide;
    Transposed<NodeCues> own;
    VoteCues<Lanes> votes;
    ContextCues<Lanes> context;
  } cues{{},
         {},
         {},
         votes_on(frame, {nodes.x, nodes.y, nodes.w}, frame.texels.per_step),
         context_of(frame, job.nodes, span, nodes, 0, kSamples, 3.f * frame.texels.step * job.nodes.per_step)};
  match_cues(cues.narrow, frame, job.matching, nodes, unmasked, 1.f);
  // The wide window adds nothing to a good match.
  match_cues(cues.wide = cues.narrow, frame, job.matching, nodes,
             if_less(share_in<0>(nodes.shares), kPoorMatch, unmasked, 0.f), kPartDilation);
  for (int k = 0; k < span.count; ++k) cues.own.set(k, node_cues(job, span.first + k, j));
  const Lanes probability =
      probabilities_from<kNodeUnits>(cues, job.model, size_t(j * job.nodes.width + span.first), span.count);
  // 0 stands for a node that has not been judged.
  const Lanes judged = greater(probability * unmasked, Lanes(1.f / kFullShare));
  span.write(job.judged, nodes.w, nodes.slope_x, nodes.slope_y,
             packed_shares(share_in<0>(nodes.shares) * unmasked, share_in<1>(nodes.shares) * unmasked, judged,
                           share_in<3>(nodes.shares) * unmasked));
}

ELASTICMVS_FUNCTION void run(const JudgePixelsJob& job, int span_index, int j) {
  const Frame& frame = job.frame;
  const Pinhole& camera = frame.camera;
  const Span span(span_index, j, job.nodes.width);
  const SpanNodes nodes(job.nodes, span);
  const Lanes unmasked = is_unmasked(frame, nodes.x, nodes.y);
  if (!positive_lanes(unmasked) && !job.model.cues) return span.write(job.decisions, 0.f, 0.f);
  const SpanNormals normals(nodes, camera);
  const Lanes u = (nodes.x - camera.cx) * (1.f / camera.fx), v = (nodes.y - camera.cy) * (1.f / camera.fy);
  const Lanes of_node = share_in<2>(nodes.shares), prior = share_in<3>(nodes.shares), per_cell = 1.f / job.cell;
  const auto factor = [&](int k) { return gather(&at(job.factors, 0, j).x + k, truncate(span.x * 3.f)); };
  const PixelCues<Lanes> cues{
      votes_on(frame, {nodes.x, nodes.y, nodes.w}, 1.f / job.cell),
      context_of(frame, job.nodes, span, nodes, 16, 8, 1.5f),
      factor(0),
      factor(1),
      factor(2),
      of_node,
      rough_log((of_node + 0.002f) / (Lanes(1.002f) - of_node)),
      prior,
      rough_log(mul_add(nodes.w * per_cell, typical_parallax(frame, nodes.x, nodes.y, nodes.w), 1.f)),
      magnitude(normals.x * u + normals.y * v + normals.z) / root(u * u + v * v + 1.f),
      logf(100.f * frame.tolerance)};
  const Lanes probability =
      probabilities_from<kPixelUnits>(cues, job.model, size_t(j * job.nodes.width + span.first), span.count);
  // No depth is certain, also once its probability is rounded to a byte.
  span.write(job.decisions, lesser(probability, Lanes(1.f - 1.f / kFullShare)) * unmasked, where(prior, unmasked, 0.f));
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
