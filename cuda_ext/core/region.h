// The region of a site of the planar prior: what rays from it cross before they leave its part. Each ray gives its most
// probable node inside, the most probable at the rim, and one sample of the shading.
#pragma once

#include "robust_fit.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr int kRays = 32;
constexpr float kRayStride = 2.f;       // cells
constexpr float kRimContrast = 24.f;    // colour levels from one step to the next that end a ray
constexpr int kRimWidth = 2;            // steps to each side of a rim
constexpr float kNearSteps = 12.f;      // steps at which a node counts half as near
constexpr int kWidestIsland = 24;       // double steps
constexpr int kShadingSources = 4;      // the first so many, as many as sum_each adds up
constexpr float kGrossShading = 0.06f;  // share of the grey level; a sample that differs more shows something else

struct alignas(64) Region {
  // The nodes inside, then those at the rim.
  float u[2 * kRays], v[2 * kRays], w[2 * kRays], weight[2 * kRays], near_weight[2 * kRays], scale[2 * kRays];
  float island_weight[kRays];  // of the nodes at the rim that the part surrounds
  float along[2][kRays];
  float x[kRays], y[kRays], grey[kRays];  // of the shading
  RegionCues cues;

  ELASTICMVS_INLINE Points points() const { return {u, v, w, weight, scale, 2 * kRays}; }
  ELASTICMVS_INLINE Points near_points() const { return {u, v, w, near_weight, scale, 2 * kRays}; }
  ELASTICMVS_INLINE Points islands() const {
    return {u + kRays, v + kRays, w + kRays, island_weight, scale + kRays, kRays};
  }
};

struct Ray {
  float x, y, dx, dy;  // pixels, and pixels per step
  ELASTICMVS_INLINE float x_at(float steps) const { return x + steps * dx; }
  ELASTICMVS_INLINE float y_at(float steps) const { return y + steps * dy; }
};

struct RayEnd {
  int steps;  // to the first point outside the part
  bool open;  // that point is outside the photo, or masked
};

ELASTICMVS_INLINE RayEnd march(const Frame& frame, const Ray& ray, const Appearance& own) {
  Colour before = own.colour;
  for (int steps = 1;; ++steps) {
    const float u = ray.x_at(float(steps)) * frame.colours.per_step + 0.5f;
    const float v = ray.y_at(float(steps)) * frame.colours.per_step + 0.5f;
    if (u < 0 || v < 0 || !contains(frame.colours, int(u), int(v))) return {steps, true};
    const Colour colour = at(frame.colours, int(u), int(v));
    if (colour_distance(colour, before) > kRimContrast ||
        !is_in_part(frame, own.embedding, at(frame.embedding, int(u), int(v))))
      return {steps, is_masked(colour)};
    before = colour;
  }
}

// The steps until the ray is back in the part, or 0 if it is not.
ELASTICMVS_INLINE int steps_across(const Frame& frame, const Ray& ray, const Appearance& own) {
  for (int steps = 1; steps <= kWidestIsland; ++steps) {
    const float u = ray.x_at(float(steps)) * frame.colours.per_step + 0.5f;
    const float v = ray.y_at(float(steps)) * frame.colours.per_step + 0.5f;
    if (u < 0 || v < 0 || !contains(frame.colours, int(u), int(v))) break;
    if (colour_distance(at(frame.colours, int(u), int(v)), own.colour) < 2.f * kRimContrast &&
        is_in_part(frame, own.embedding, at(frame.embedding, int(u), int(v))))
      return steps;
  }
  return 0;
}

// Whether the part surrounds what a ray has hit, as a wall does a picture. Nothing floats in the sky.
ELASTICMVS_INLINE bool is_island(const Frame& frame, const Ray& from_rim, const Appearance& own) {
  const int across = steps_across(frame, from_rim, own);
  if (across < 2) return false;
  const float x = from_rim.x_at(0.5f * float(across)), y = from_rim.y_at(0.5f * float(across));
  const float stride = 2.f * kRayStride * frame.colours.step;
  for (int side = 0; side < 4; ++side) {
    const float step = side & 1 ? -stride : stride;
    if (!steps_across(frame, {x, y, side & 2 ? step : 0.f, side & 2 ? 0.f : step}, own)) return false;
  }
  return true;
}

// The steps to where the colour is halfway from `last`, before the rim, to `beyond`; or 0 if those are alike.
ELASTICMVS_INLINE float steps_to_edge(const Frame& frame, const Ray& ray, float rim, Colour last, Colour beyond) {
  if (colour_distance(last, beyond) < kRimContrast) return 0;
  float edge = rim - kRimWidth + 0.25f;
  for (float steps = rim - kRimWidth + 0.5f; steps < rim + kRimWidth; steps += 0.5f) {
    const Colour colour = nearest(frame.colours, ray.x_at(steps), ray.y_at(steps));
    edge += 0.5f * clamp(1.f - (colour_distance(colour, last) - 4.f) / colour_distance(last, beyond), 0.f, 1.f);
  }
  return edge;
}

// Puts the best node from step `first` to step `last` into a place of the region. With an `edge`, its plane is followed
// to there: at a crease, that is the only point that it shares with the part.
ELASTICMVS_INLINE void take_best_node(Region& region, int place, const Frame& frame, const Map<const Node>& nodes,
                                      const Ray& ray, int first, int last, float edge = 0) {
  int best_step = 0;
  float best = 0;
  for (int step = first; step <= last; ++step) {
    const float rank = float(nearest(nodes, ray.x_at(float(step)), ray.y_at(float(step))).probability);
    // A farther node must be clearly more probable.
    if (rank > best) best = 1.15f * rank, best_step = step;
  }
  const int i = nearest_column(nodes, ray.x_at(float(best_step))), j = nearest_row(nodes, ray.y_at(float(best_step)));
  const Node& node = at(nodes, i, j);
  const float x = edge > 0 ? ray.x_at(edge) : float(i) * nodes.step,
              y = edge > 0 ? ray.y_at(edge) : float(j) * nodes.step;
  const float w = greater(moved(node.plane, x - float(i) * nodes.step, y - float(j) * nodes.step).w, frame.w_far);
  const Vec3 direction = ray_at(frame.camera, x, y);
  region.u[place] = direction.x, region.v[place] = direction.y, region.w[place] = w;
  region.weight[place] = best > 0 ? square(share_of(node.probability)) : 0.f;
  region.near_weight[place] = region.weight[place] / (1.f + square(float(best_step) / kNearSteps));
  region.scale[place] = tolerance_scale(frame, x, y, w);
}

ELASTICMVS_FUNCTION void survey(Region& region, const Frame& frame, const Map<const Node>& nodes, float x, float y,
                                Random& random) {
  const Appearance own = appearance_at(frame, x, y);
  const float turn = random.unit(), stride = kRayStride * frame.colours.step;
  float total_steps = 0, least_steps = INFINITY, open = 0, open_above = 0, painted = 0, grey = 0, squares = 0;
  for (int k = 0; k < kRays; ++k) {
    const float angle = (float(k) + turn) * (6.2831853f / kRays), dx = cosf(angle), dy = sinf(angle);
    const Ray ray{x, y, dx * stride, dy * stride};
    const RayEnd end = march(frame, ray, own);
    const float steps = float(end.steps);
    const Colour last =
        nearest(frame.colours, ray.x_at(greater(steps - kRimWidth, 0.f)), ray.y_at(greater(steps - kRimWidth, 0.f)));
    const Colour beyond = nearest(frame.colours, ray.x_at(steps + kRimWidth), ray.y_at(steps + kRimWidth));
    take_best_node(region, k, frame, nodes, ray, 1, end.steps - (end.open ? 1 : kRimWidth + 1));
    take_best_node(region, kRays + k, frame, nodes, ray, greater(end.steps - kRimWidth, 1),
                   end.open ? 0 : end.steps + kRimWidth,
                   end.open ? 0.f : steps_to_edge(frame, ray, steps, last, beyond));
    const float sampled = greater(steps - kRimWidth, 0.5f) * (0.25f + 0.25f * float(k % 4));
    const int i = nearest_column(frame.texels, ray.x_at(sampled)), j = nearest_row(frame.texels, ray.y_at(sampled));
    region.x[k] = float(i) * frame.texels.step, region.y[k] = float(j) * frame.texels.step;
    region.grey[k] = float(at(frame.texels, i, j).here) * kGreyPerTexel;
    region.along[0][k] = dx, region.along[1][k] = dy;
    total_steps += steps, least_steps = lesser(least_steps, steps);
    open += end.open, open_above += end.open * greater(-dy, 0.f);
    const Ray from_rim{ray.x_at(steps), ray.y_at(steps), 2.f * ray.dx, 2.f * ray.dy};
    const float rim_weight = region.weight[kRays + k];
    region.island_weight[k] =
        rim_weight > 0.25f && is_island(frame, from_rim, {last, own.embedding}) ? rim_weight : 0.f;
    painted += !end.open * falloff(colour_distance(last, beyond) / kRimContrast);
    grey += region.grey[k] - region.grey[0], squares += square(region.grey[k] - region.grey[0]);
  }
  const uint32_t channels = own.colour.channels;
  region.cues = {logf(total_steps / kRays),
                 logf(least_steps),
                 open / kRays,
                 open_above / kRays,
                 painted / kRays,
                 0.5f * logf(greater(squares / kRays - square(grey / kRays), 0.f) + 0.01f),
                 brightness_of(own.colour),
                 (float(channels & 255) - float(channels >> 16 & 255)) / 64.f,
                 clipping_of(own.colour),
                 share_of(nearest(nodes, x, y).probability)};
}

// Per sample of the region, the relative difference to source s, and 1 where that frames it.
ELASTICMVS_INLINE void sample_shading(float* ratios, float* inside, const Region& region, const Frame& frame, int s,
                                      Plane plane) {
  const Map<const Texel>& image = frame.sources.texels[s];
  ELASTICMVS_ROLLED
  for (int k = 0; k < kRays; k += kLanes) {
    const Lanes x = load(region.x + k), y = load(region.y + k);
    const ImagePoint<Lanes> here{
        x, y, greater(mul_add(x, plane.slope_x, mul_add(y, plane.slope_y, plane.w)), Lanes(1e-4f * frame.w_far))};
    const ImagePoint<Lanes> there = transfer_point(frame.sources.link.there, s, here);
    const Lanes u = clamp<Lanes>(there.x * image.per_step, 0.f, float(image.width - 1) * 0.999999f);
    const Lanes v = clamp<Lanes>(there.y * image.per_step, 0.f, float(image.height - 1));
    const Lanes outside = magnitude(u - there.x * image.per_step) + magnitude(v - there.y * image.per_step);
    const Words i = truncate(u), j = truncate(v);
    int32_t cells[kLanes];
    store(cells, cell_index(i, j, image.width));
    keep_in_memory(cells);
    const Lanes grey =
        blend_texels(image.data, cells, u - to_float(i), v - to_float(j)) * (kBlendScale * kGreyPerTexel);
    const Lanes own = load(region.grey + k);
    store(ratios + k, (grey - own) / mul_add(grey + own, 0.5f, 30.f));
    store(inside + k, if_less(outside, 0.5f, is_less(0.f, there.w), 0.f));
  }
}

// Sums `term` over the samples for all sources at once, so that none waits for its own sum.
template <class Term>
ELASTICMVS_INLINE void per_source(float* totals, Term term) {
  Lanes sums[kShadingSources] = {0.f, 0.f, 0.f, 0.f};
  ELASTICMVS_ROLLED
  for (int k = 0; k < kRays; k += kLanes)
    for (int s = 0; s < kShadingSources; ++s) sums[s] = sums[s] + term(s, k);
  sum_each(sums[0], sums[1], sums[2], sums[3], totals);
}

// The window that samples the whole region, robust to exposure and to what hides some of it. Sky and the room behind an
// opening fit better the farther the plane is pushed back, while paint and a crease move with their rim.
ELASTICMVS_FUNCTION ShadingCues shading_of(const Region& region, const Frame& frame, Vec3 m) {
  const Plane plane = plane_at(m, frame.camera, 0.f, 0.f);
  const int count = lesser(frame.sources.count, kShadingSources);
  alignas(64) float ratios[kShadingSources][kRays] = {}, inside[kShadingSources][kRays] = {};
  for (int s = 0; s < count; ++s) sample_shading(ratios[s], inside[s], region, frame, s, plane);

  alignas(64) float weights[kShadingSources][kRays];
  float exposure[kShadingSources] = {}, total[kShadingSources], sums[7][kShadingSources];
  const auto off = [&](int s, int k) { return load(ratios[s] + k) - exposure[s]; };
  const auto weight = [&](int s, int k) { return load(weights[s] + k); };
  const auto weigh = [&](float width) {
    per_source(total, [&](int s, int k) {
      store(weights[s] + k, load(inside[s] + k) * closeness(off(s, k) * (1.f / width)));
      return weight(s, k);
    });
    per_source(sums[0], [&](int s, int k) { return weight(s, k) * off(s, k); });
  };
  // The exposure is the mode of the ratios, found with an ever narrower kernel.
  for (float width = 8.f * kGrossShading; width > 0.4f * kGrossShading; width *= 0.25f) {
    weigh(width);
    for (int s = 0; s < kShadingSources; ++s) exposure[s] += sums[0][s] / (total[s] + 1e-8f);
  }
  weigh(kGrossShading);
  const auto own = [&](int k) { return (load(region.grey + k) - region.grey[0]) * (1.f / (region.grey[0] + 30.f)); };
  per_source(sums[1], [&](int s, int k) { return weight(s, k) * square(off(s, k)); });
  per_source(sums[2], [&](int s, int k) { return weight(s, k) * own(k); });
  per_source(sums[3], [&](int s, int k) { return weight(s, k) * square(own(k)); });
  per_source(sums[4], [&](int s, int k) { return weight(s, k) * own(k) * off(s, k); });
  per_source(sums[5], [&](int s, int k) { return weight(s, k) * magnitude(off(s, k)); });
  per_source(sums[6], [&](int s, int k) { return load(inside[s] + k); });
  float seen = 0, kept = 0, residual = 0, correlation = 0, exposures = 0;
  for (int s = 0; s < kShadingSources; ++s) {
    // The source's shading is the reference's plus the difference.
    const float per_weight = 1.f / (total[s] + 1e-6f), spread = sums[3][s] - square(sums[2][s]) * per_weight;
    const float mixed = sums[4][s] - sums[2][s] * sums[0][s] * per_weight,
                apart = sums[1][s] - square(sums[0][s]) * per_weight;
    seen += sums[6][s], kept += total[s], residual += sums[5][s], exposures += total[s] * fabsf(exposure[s]);
    correlation += total[s] * (spread + mixed) / sqrtf(greater(spread * (spread + 2.f * mixed + apart), 0.f) + 1e-9f);
  }
  return {seen / float(kRays * count), 1.f - kept / (seen + 1e-3f),
          logf((residual + kGrossShading * 0.1f) / (kept + 0.1f) + 5e-4f) + 5.f, correlation / (kept + 1.f),
          logf(exposures / (kept + 0.1f) + 1e-3f) + 4.f};
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
