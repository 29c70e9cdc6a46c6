// The methods that both back ends' Runner classes offer to Python, one per job.
#pragma once

#include "colour_methods.h"
#include "reader.h"

namespace elasticmvs {

template <class T>
Extent extent_of(const Map<T>& map) {
  return {map.width, map.height};
}

template <class T>
Map<const T> read_only(const Map<T>& map) {
  return {map.data, map.width, map.height, map.step, map.per_step};
}

template <class Runner, class Job>
void launch(Runner& runner, const Job& job) {
  const nb::gil_scoped_release released;
  runner.launch(job);
}

template <class Runner>
struct Methods {
  using Object = nb::handle;

  static void initialise(Runner& runner, Object frame, uint32_t seed, Object nodes) {
    Reader read(runner);
    const auto out = read.template grid<Node>(nodes, "nodes");
    launch(runner, InitialiseJob{extent_of(out), read.frame(frame), seed, out});
  }

  static void upsample_planes(Runner& runner, Object frame, Object coarse, Object nodes) {
    Reader read(runner);
    const auto out = read.template grid<Node>(nodes, "nodes");
    launch(runner,
           UpsamplePlanesJob{extent_of(out), read.frame(frame), read.template grid<const Node>(coarse, "coarse"), out});
  }

  static void sweep(Runner& runner, Object frame, Object matching, Object sweep, Object nodes) {
    Reader read(runner);
    SweepJob job{};
    job.nodes = read.template grid<Node>(nodes, "nodes");
    job.extent = {(job.nodes.width + 1) / 2, job.nodes.height};
    job.frame = read.frame(frame), job.matching = read.matching(matching);
    job.seed = field<uint32_t>(sweep, "seed"), job.reach = field<float>(sweep, "reach");
    job.sure_from = field<float>(sweep, "sure_from"), job.edges_only = field<bool>(sweep, "edges_only");
    job.measurements = read.template matching_grid<Measurement>(sweep.attr("measurements"), "measurements", job.nodes);
    job.priors = read.template matching_grid<const PlanePrior>(sweep.attr("priors"), "priors", job.nodes);
    if (const nb::object origins = sweep.attr("origins"); !origins.is_none())
      job.origins =
          read.template matching_array<float>(origins, "origins", job.nodes, 2 * job.matching.propagated).data;
    for (job.parity = 0; job.parity < 2; ++job.parity) launch(runner, job);
  }

  static void refine_planes(Runner& runner, Object frame, Object sweep, Object nodes) {
    Reader read(runner);
    const auto out = read.template grid<Node>(nodes, "nodes");
    const auto in = read.template matching_grid<const Measurement>(sweep.attr("measurements"), "measurements", out);
    const auto priors = read.template matching_grid<const PlanePrior>(sweep.attr("priors"), "priors", out);
    require(in.data, "measurements", "are missing");
    launch(runner, RefinePlanesJob{extent_of(out), read.frame(frame), in, priors, out});
  }

  static void evaluate_planes(Runner& runner, Object frame, Object matching, Object nodes, Object costs) {
    Reader read(runner);
    const Frame views = read.frame(frame);
    const auto in = read.template grid<Node>(nodes, "nodes");
    const auto out = read.template matching_array<float>(costs, "costs", in, size_t(views.sources.count));
    launch(runner, EvaluatePlanesJob{extent_of(in), views, read.matching(matching), in, out.data});
  }

  static void confidence(Runner& runner, Object frame, Object matching, Object nodes, Object maps) {
    Reader read(runner);
    ConfidenceJob job{};
    job.nodes = read.template grid<const Node>(nodes, "nodes");
    job.extent = extent_of(job.nodes), job.frame = read.geometric_frame(frame);
    job.matching = read.matching(matching);
    job.depth = read.template matching_array<float>(maps[0], "depth", job.nodes);
    job.normals = read.template matching_array<Vec3>(maps[1], "normals", job.nodes);
    job.factors = read.template matching_array<Vec3>(maps[2], "factors", job.nodes);
    launch(runner, job);
  }

  static void upsample_embedding(Runner& runner, Object colours, Object coarse, Object embedding) {
    Reader read(runner);
    const auto out = read.template grid<Embedding>(embedding, "embedding");
    const auto in = read.template matching_grid<const Colour>(colours, "colours", out);
    launch(runner,
           UpsampleEmbeddingJob{extent_of(out), in, read.template grid<const Embedding>(coarse, "coarse"), out});
  }

  static void fit_shared_planes(Runner& runner, Object frame, uint32_t seed, Object nodes, Object evidence,
                                Object fitted, Object shared) {
    Reader read(runner);
    const Frame views = read.geometric_frame(frame);
    const auto points = read.template evidence<float>(evidence, views);
    const auto all = read.template array<SharedPlane>(fitted, "fitted");
    const auto distinct = read.template matching_array<SharedPlane>(shared, "shared", all);
    const Extent blocks{kEvidenceSide * kEvidenceSide, 1 + views.sources.count};
    launch(runner, SampleEvidenceJob{blocks, views, seed, read.template grid<const Node>(nodes, "nodes"), points});
    launch(runner, FitSharedPlanesJob{extent_of(all), seed, read_only(points), all});
    launch(runner, DistinctPlanesJob{extent_of(all), views.tolerance, read_only(all), distinct});
  }

  static void fit_plane_prior(Runner& runner, Object frame, Object model, Object fit, Object nodes, Object priors) {
    Reader read(runner);
    FitPriorJob job{};
    job.frame = read.geometric_frame(frame), job.seed = field<uint32_t>(fit, "seed");
    require(job.frame.embedding.data, "embedding", "is missing");
    job.priors = read.template grid<PlanePrior>(priors, "priors"), job.extent = extent_of(job.priors);
    job.model = read.model(model, kPlaneCues, kPlaneUnits, job.priors, kPriorHypotheses);
    job.nodes = read.template grid<const Node>(nodes, "nodes");
    job.evidence = read.template evidence<const float>(fit.attr("evidence"), job.frame);
    job.shared = read.template array<const SharedPlane>(fit.attr("shared"), "shared");
    const nb::list earlier(fit.attr("earlier"));
    require(earlier.empty() || int(earlier.size()) == 1 + job.frame.sources.count, "earlier", "are not one per view");
    if (!earlier.empty())
      job.earlier = read.template matching_grid<const PlanePrior>(earlier[0], "earlier", job.priors);
    for (size_t view = 1; view < earlier.size(); ++view)
      job.source_priors[view - 1] = read.template grid<const PlanePrior>(earlier[view], "earlier");
    if (const nb::object tried = fit.attr("tried"); !tried.is_none())
      job.tried = read.template matching_array<float>(tried, "tried", job.priors, kPriorHypotheses).data;
    launch(runner, job);
  }

  static void interpolate_prior(Runner& runner, Object frame, Object sites, Object priors) {
    Reader read(runner);
    const auto out = read.template grid<PlanePrior>(priors, "priors");
    launch(runner, InterpolatePriorJob{extent_of(out), read.frame(frame),
                                       read.template grid<const PlanePrior>(sites, "sites"), out});
  }

  static void judge_nodes(Runner& runner, Object frame, Object matching, Object model, Object nodes, nb::object priors,
                          Object judged) {
    Reader read(runner);
    const auto in = read.template grid<const Node>(nodes, "nodes");
    launch(runner, JudgeNodesJob{extent_of(in), read.geometric_frame(frame), read.matching(matching),
                                 read.model(model, kNodeCues, kNodeUnits, in), in,
                                 read.template matching_grid<const PlanePrior>(priors, "priors", in),
                                 read.template matching_grid<Node>(judged, "judged", in)});
  }

  static void judge_pixels(Runner& runner, Object frame, Object model, float cell, Object nodes, Object factors,
                           Object decisions) {
    Reader read(runner);
    const auto in = read.template grid<const Node>(nodes, "nodes");
    launch(runner,
           JudgePixelsJob{extent_of(in), read.geometric_frame(frame), read.model(model, kPixelCues, kPixelUnits, in),
                          cell, in, read.template matching_array<const Vec3>(factors, "factors", in),
                          read.template matching_array<Decision>(decisions, "decisions", in)});
  }

  static void track(Runner& runner, Object frame, Object matching, Object keypoints, Object offsets, Object points,
                    Object observations) {
    Reader read(runner);
    const Frame views = read.frame(frame);
    const auto in = read.template array<const Keypoint>(keypoints, "keypoints");
    const size_t count = views.sources.count;
    launch(runner,
           TrackJob{extent_of(in), views, read.matching(matching), in,
                    read.template matching_array<Offset>(offsets, "offsets", in, 2 * count).data,
                    read.template matching_array<Vec3>(points, "points", in),
                    read.template matching_array<Observation>(observations, "observations", in, 5 * count).data});
  }

  static void convolve(Runner& runner, Object layer, Object input, nb::object skip, Object output) {
    Reader read(runner);
    ConvolveJob job{};
    const auto weights = read.template array<const float>(layer.attr("weights"), "weights");
    job.kernel = field<int>(layer, "kernel"), job.stride = field<int>(layer, "stride"),
    job.relu = field<bool>(layer, "relu");
    require((job.kernel == 1 || job.kernel == 3) && (job.stride == 1 || job.stride == 2), "kernel or stride",
            "is unknown");
    job.weights = weights.data, job.outputs = weights.width,
    job.inputs = (weights.height - 1) / (job.kernel * job.kernel);
    require(job.outputs % 16 == 0 && job.inputs > 0 && job.inputs <= kMaxChannels, "weights", "have the wrong shape");
    job.input = read.template array<const float>(input, "input", job.inputs);
    job.output = read.template array<float>(output, "output", job.outputs);
    job.extent = extent_of(job.output);
    if (!skip.is_none())
      job.skip = read.template matching_array<const float>(skip, "skip", job.output, job.outputs).data;
    require(((job.output.width - 1) * job.stride >> !!job.skip) < job.input.width, "output", "is too wide");
    launch(runner, job);
  }

  static void check_consistency(Runner& runner, Object pinhole, Object thresholds, Object neighbours, Object depth,
                                Object confidence, Object consistent) {
    Reader read(runner);
    const auto in = read.template array<const float>(depth, "depth");
    const auto out = read.template matching_array<float>(consistent, "consistent", in);
    launch(runner, CheckConsistencyJob{extent_of(in), read.pinhole(pinhole), read.thresholds(thresholds),
                                       read.neighbours(neighbours), in,
                                       read.template matching_array<const float>(confidence, "confidence", in), out});
  }

  static void deduplicate(Runner& runner, Object thresholds, Object neighbours, Object depth, Object unique) {
    Reader read(runner);
    const auto in = read.template array<const float>(depth, "depth");
    const auto out = read.template matching_array<float>(unique, "unique", in);
    launch(runner, DeduplicateJob{extent_of(in), read.thresholds(thresholds), read.neighbours(neighbours), in, out});
  }
};

template <class Runner>
void bind_jobs(nb::class_<Runner>& type) {
  using Of = Methods<Runner>;
  type.def("initialise", &Of::initialise);
  type.def("upsample_planes", &Of::upsample_planes);
  type.def("sweep", &Of::sweep);
  type.def("refine_planes", &Of::refine_planes);
  type.def("evaluate_planes", &Of::evaluate_planes);
  type.def("confidence", &Of::confidence);
  type.def("upsample_embedding", &Of::upsample_embedding);
  type.def("fit_plane_prior", &Of::fit_plane_prior);
  type.def("fit_shared_planes", &Of::fit_shared_planes);
  type.def("interpolate_prior", &Of::interpolate_prior);
  type.def("judge_nodes", &Of::judge_nodes, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  type.def("judge_pixels", &Of::judge_pixels);
  type.def("track", &Of::track);
  type.def("convolve", &Of::convolve, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  type.def("check_consistency", &Of::check_consistency);
  type.def("deduplicate", &Of::deduplicate);
  type.def("sample_colours", &ColourMethods<Runner>::sample_colours);
  type.def("blend_colours", &ColourMethods<Runner>::blend_colours);
}

}  // namespace elasticmvs
