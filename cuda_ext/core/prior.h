// The planar prior: a term of the energy as in ACMP, but per part (ElasticMVS). Each site of a coarse grid gathers
// hypotheses, and a learned model gives each the probability that it holds the site's depth. The nodes then take the
// prior of the sites that look like them.
#pragma once

#include "prior_hypotheses.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kPushedBack = 0.85f;     // factor on the inverse depth
constexpr float kPulledForward = 1.06f;  // likewise; a column stands before the plane through its outline
constexpr float kWellMatched = 0.8f;     // probability of a site's nodes, or of its prior, that needs no new fit
constexpr float kSure = 0.9f;            // probability of such nodes' plane, and of no surface that needs no new fit
constexpr float kAxisTolerance = 0.04f;  // radians

ELASTICMVS_INLINE FitCues supports(FitCues fit, float unit) {
  return {support_of(fit.on / unit), support_of(fit.before / unit), support_of(fit.behind / unit)};
}

ELASTICMVS_INLINE ShadingCues less(ShadingCues a, ShadingCues b) {
  return {a.seen - b.seen, a.gross - b.gross, a.residual - b.residual, a.correlation - b.correlation,
          a.exposure - b.exposure};
}

// What is found of a hypothesis before they are compared.
struct Trial {
  float w, inliers, variance;
  ShadingCues shading;
};

ELASTICMVS_INLINE void add_region_cues(PlaneCues& cues, const Region& region, Vec3 m) {
  const Points points = region.points(), near = region.near_points();
  cues.region = region.cues;
  cues.inside = supports(tally(points.slice(0, kRays), m), 4.f),
  cues.rim = supports(tally(points.slice(kRays, kRays), m), 6.f);
  cues.inside_near = supports(tally(near.slice(0, kRays), m), 2.f),
  cues.rim_near = supports(tally(near.slice(kRays, kRays), m), 3.f);
  cues.islands = supports(tally(region.islands(), m), 1.f);
  Lanes on = 0.f, exact = 0.f, along_x = 0.f, along_y = 0.f;
  for (int k = 0; k < points.count; k += kLanes) {
    const Lanes error = points.errors(k, m), weight = load(points.weight + k) * closeness(error);
    on = on + weight, exact = mul_add(load(points.weight + k), closeness(error * 4.f), exact);
    along_x = mul_add(weight, load(region.along[0] + k % kRays), along_x);
    along_y = mul_add(weight, load(region.along[1] + k % kRays), along_y);
  }
  float t[4];
  sum_each(on, exact, along_x, along_y, t);
  t[0] += 8e-3f;
  cues.exact = t[1] / t[0], cues.one_sided = sqrtf(square(t[2]) + square(t[3])) / t[0];
}

ELASTICMVS_INLINE void add_axis_cues(PlaneCues& cues, const Map<const SharedPlane>& planes, Vec3 m) {
  for (int k = 0; k < planes.width * planes.height; ++k) {
    const SharedPlane& shared = planes.data[k];
    if (!(shared.share > 0)) continue;
    const float cosine = dot(m, shared.m) / (length(m) * length(shared.m)), weight = support_of(30.f * shared.share);
    cues.parallel =
        greater(weight * closeness(sqrtf(greater(1.f - square(cosine), 0.f)) / kAxisTolerance), cues.parallel);
    cues.perpendicular = greater(weight * closeness(cosine / kAxisTolerance), cues.perpendicular);
  }
}

ELASTICMVS_INLINE void add_earlier_cues(PlaneCues& cues, const FitPriorJob& job, int i, int j, float w) {
  const float x = float(i) * job.priors.step, y = float(j) * job.priors.step, per_w = 1.f / (job.frame.tolerance * w);
  float agreeing = 0, before = 0, behind = 0;
  for (int s = 0; s < job.frame.sources.count; ++s) {
    const PlanePrior theirs = prior_of_source(job, s, x, y, w);
    const float error = clamp((theirs.plane.w - w) * per_w, -1e3f, 1e3f), off = 1.f - closeness(error / 3.f);
    agreeing += theirs.probability * closeness(error);
    (error > 0 ? before : behind) += theirs.probability * off;
    behind += theirs.no_surface;
  }
  cues.agreeing_priors = support_of(agreeing), cues.priors_before = support_of(before),
  cues.priors_behind = support_of(behind);
  const PlanePrior& own = at(job.earlier, i, j);
  cues.on_earlier = own.probability * closeness((own.plane.w - w) * per_w);
  cues.off_earlier = own.probability + own.no_surface - cues.on_earlier;
}

// Sites of the same part, drawn near and far, with their priors from the pass before.
struct PartSites {
  int places[kRays];
  int count;
};

ELASTICMVS_INLINE PartSites sites_of_part(const FitPriorJob& job, Embedding own, int i, int j, Random& random) {
  const Map<const PlanePrior>& earlier = job.earlier;
  PartSites found{};
  for (int draw = 0; draw < 3 * kRays && found.count < kRays; ++draw) {
    const float reach = 2.f + 0.6f * random.unit() * float(greater(earlier.width, earlier.height));
    const int column = i + int(reach * random.symmetric()), row = j + int(reach * random.symmetric());
    if (contains(earlier, column, row) &&
        is_in_part(job.frame, own,
                   nearest(job.frame.embedding, float(column) * earlier.step, float(row) * earlier.step)))
      found.places[found.count++] = row * earlier.width + column;
  }
  return found;
}

ELASTICMVS_INLINE void add_part_cues(PlaneCues& cues, const FitPriorJob& job, const PartSites& sites, Vec3 m) {
  const Map<const PlanePrior>& earlier = job.earlier;
  const float share = 1.f / (float(sites.count) + 1.f);
  for (int k = 0; k < sites.count; ++k) {
    const PlanePrior& other = earlier.data[sites.places[k]];
    const float x = float(sites.places[k] % earlier.width) * earlier.step,
                y = float(sites.places[k] / earlier.width) * earlier.step;
    const float error =
        (other.plane.w - dot(m, ray_at(job.frame.camera, x, y))) / (job.frame.tolerance * other.plane.w);
    const float on = closeness(error / 2.f);
    cues.part_priors.on += share * other.probability * on;
    (error > 0 ? cues.part_priors.before : cues.part_priors.behind) += share * other.probability * (1.f - on);
    cues.part_no_surface += share * other.no_surface;
  }
}

ELASTICMVS_INLINE bool is_well_matched(const Map<const Node>& nodes, float x, float y, float reach) {
  float total = 0;
  for (int k = 0; k < 9; ++k) {
    const Node& node = nearest(nodes, x + float(k % 3 - 1) * reach, y + float(k / 3 - 1) * reach);
    total += share_of(node.probability) * lesser(share_of(node.photometric) / kGoodMatch, 1.f);
  }
  return total > 9 * kWellMatched;
}

ELASTICMVS_FUNCTION void run(const FitPriorJob& job, int i, int j) {
  constexpr int kOwnPoints = kEvidenceSide * kEvidenceSide;
  const Frame& frame = job.frame;
  const Pinhole& camera = frame.camera;
  const float x = float(i) * job.priors.step, y = float(j) * job.priors.step, per_cell = frame.texels.per_step;
  const size_t first_record = size_t(j * job.priors.width + i) * kPriorHypotheses;
  const Node& node = nearest(job.nodes, x, y);
  PlanePrior& prior = at(job.priors, i, j) = {node.plane};
  for (int k = 0; k < kPriorHypotheses && job.tried; ++k) job.tried[first_record + k] = NAN;
  const Appearance own = appearance_at(frame, x, y);
  if (is_masked(own.colour)) return;
  if (is_well_matched(job.nodes, x, y, 0.5f * job.priors.step))
    return void(prior.probability = kSure * share_of(node.probability));
  if (job.earlier.data &&
      (at(job.earlier, i, j).probability > kWellMatched || at(job.earlier, i, j).no_surface > kSure))
    return void(prior = at(job.earlier, i, j));

  Random random(job.seed, i, j);
  Region region;
  survey(region, frame, job.nodes, x, y, random);
  const Points points = region.points(), scene = points_of(job.evidence);
  alignas(64) float in_part[kOwnPoints];
  for (int k = 0; k < kOwnPoints; ++k) {
    const Embedding other =
        nearest(frame.embedding, scene.u[k] * camera.fx + camera.cx, scene.v[k] * camera.fy + camera.cy);
    in_part[k] = is_in_part(frame, own.embedding, other) ? scene.weight[k] : 0.f;
  }
  const Points part{scene.u, scene.v, scene.w, in_part, scene.scale, kOwnPoints};

  PriorHypotheses found;
  add_shared_planes(found, job, points, part, x, y, random);
  add_free_planes(found, frame, region, vector_of(node.plane, camera, x, y), x, y, random);
  if (job.earlier.data) add_earlier_planes(found, job, i, j, random);

  const PartSites part_sites = job.earlier.data ? sites_of_part(job, own.embedding, i, j, random) : PartSites{};
  const Vec3 ray = ray_at(camera, x, y);
  Trial trials[kPriorHypotheses];
  float least_residual = INFINITY, least_gross = 1.f;
  for (int k = 0; k < found.count; ++k) {
    found.planes[k] = settled(points, found.planes[k]);
    const RobustFit fit = refit(points, found.planes[k], ray);
    const float w = dot(found.planes[k], ray);
    const float variance = (1.f + fit.leverage) / ((fit.inliers + 0.1f) * square(tolerance_scale(frame, x, y, w)));
    trials[k] = {w, fit.inliers, variance, shading_of(region, frame, found.planes[k])};
    least_residual = lesser(trials[k].shading.residual, least_residual);
    least_gross = lesser(trials[k].shading.gross, least_gross);
  }

  const auto cues_of = [&](int k) {
    const Vec3 m = found.planes[k];
    const Trial& trial = trials[k];
    const float w = k ? trial.w : frame.w_far;
    const auto tolerances_to = [&](float other) { return (other - trial.w) / (frame.tolerance * w); };
    PlaneCues cues{};
    add_region_cues(cues, region, m);
    cues.part = supports(tally(part, m), 4.f), cues.scene = supports(tally(scene.slice(0, kOwnPoints), m), 20.f);
    cues.shading = trial.shading, cues.at_infinity = less(trials[0].shading, trial.shading);
    cues.least_residual = least_residual - trial.shading.residual, cues.least_gross = least_gross - trial.shading.gross;
    for (int other = 1; other < found.count; ++other) {
      const float error = tolerances_to(trials[other].w);
      float& rival = error > 0 ? cues.rival_before : cues.rival_behind;
      rival = greater(support_of(trials[other].inliers / 6.f) * (1.f - closeness(error / 3.f)), rival);
    }
    if (job.earlier.data) add_earlier_cues(cues, job, i, j, w);
    if (job.earlier.data) add_part_cues(cues, job, part_sites, m);
    cues.tolerance = logf(100.f * frame.tolerance);
    cues.on_node = closeness(tolerances_to(node.plane.w)), cues.infinite = !k;
    if (k) {
      cues.pushed_back = less(shading_of(region, frame, m * kPushedBack), trial.shading);
      cues.pulled_forward = less(shading_of(region, frame, m * kPulledForward), trial.shading);
      cues.deviation = log_tolerances(frame, sqrtf(trial.variance), w);
      cues.disparity = log_disparity(frame, x, y, w, per_cell);
      cues.facing = facing_at(plane_at(m, camera, x, y), camera, x, y);
      add_axis_cues(cues, job.shared, m);
    }
    return cues;
  };
  float probabilities[kPriorHypotheses + kLanes];
  for (int first = 0; first < found.count; first += kLanes) {
    const int count = lesser(kLanes, found.count - first);
    float w[kLanes];
    for (int k = 0; k < kLanes; ++k) w[k] = first + k ? trials[lesser(first + k, found.count - 1)].w : frame.w_far;
    struct {
      Transposed<PlaneCues> own;
      VoteCues<Lanes> votes;
    } cues{{}, votes_on(frame, {x, y, load(w)}, per_cell)};
    for (int k = 0; k < count; ++k) cues.own.set(k, cues_of(first + k));
    store(probabilities + first, probabilities_from<kPlaneUnits>(cues, job.model, first_record + first, count));
  }
  int best = 0;
  for (int k = 0; k < found.count; ++k) {
    if (job.tried) job.tried[first_record + k] = trials[k].w;
    if (!best || probabilities[k] > probabilities[best]) best = k;
  }

  prior.no_surface = probabilities[0];
  if (!best) return;
  // Hypotheses that agree are averaged, by their odds.
  PlaneMean mean;
  for (int k = 1; k < found.count; ++k) {
    const float agreement = closeness((trials[k].w - trials[best].w) / (frame.tolerance * trials[best].w));
    mean.add(plane_at(found.planes[k], camera, x, y), (square(square(probabilities[k])) + 1e-12f) * square(agreement));
    prior.rival = greater(prior.rival, probabilities[k] * (1.f - agreement));
  }
  prior.plane = mean.plane(), prior.probability = probabilities[best], prior.variance = trials[best].variance;
}

// Of the nine sites around a node, the one of the greatest weight leads, and those that agree with it are blended in.
ELASTICMVS_FUNCTION void run(const InterpolatePriorJob& job, int i, int j) {
  const Frame& frame = job.frame;
  const Map<const PlanePrior>& sites = job.sites;
  const float x = float(i) * job.priors.step, y = float(j) * job.priors.step;
  const Appearance own = appearance_at(frame, x, y);
  PlanePrior options[9];
  float weights[9], total = 0;
  int leader = 0;
  for (int k = 0; k < 9; ++k) {
    const int column = clamp(nearest_column(sites, x) + k % 3 - 1, 0, sites.width - 1);
    const int row = clamp(nearest_row(sites, y) + k / 3 - 1, 0, sites.height - 1);
    const float dx = x - float(column) * sites.step, dy = y - float(row) * sites.step;
    const Appearance other = appearance_at(frame, x - dx, y - dy);
    options[k] = at(sites, column, row);
    options[k].plane = moved(options[k].plane, dx, dy);
    weights[k] = 1e-9f + falloff(colour_distance(own.colour, other.colour) / (2.f * kAlikeColourSigma) +
                                 embedding_distance(own.embedding, other.embedding) / frame.part_radius_squared +
                                 0.7f * (square(dx) + square(dy)) * square(sites.per_step));
    total += weights[k];
    if (weights[k] * options[k].probability > weights[leader] * options[leader].probability) leader = k;
  }
  PlaneMean mean;
  PlanePrior blend{};
  // Where no site looks like the node, the prior fades.
  const float per_weight = 1.f / (total + 0.02f), w = options[leader].plane.w;
  for (int k = 0; k < 9; ++k) {
    const float agreement = closeness((options[k].plane.w - w) / (2.f * frame.tolerance * w));
    const float share = weights[k] * per_weight, held = share * options[k].probability;
    mean.add(options[k].plane, (held + 1e-20f) * square(agreement));
    blend.probability += held * agreement, blend.no_surface += share * options[k].no_surface;
    blend.rival += held * (1.f - agreement) + share * options[k].rival;
  }
  blend.plane = mean.plane(), blend.variance = options[leader].variance;
  at(job.priors, i, j) = is_allowed(blend.plane, frame) ? blend : PlanePrior{};
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
