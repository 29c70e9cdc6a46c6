// The methods that both back ends' Runner classes offer to Python, one per job.
#pragma once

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

  static void scatter(Runner& runner, Object frame, uint32_t key, Object nodes) {
    Reader read(runner);
    const auto out = read.template grid<Node>(nodes, "nodes");
    launch(runner, ScatterJob{extent_of(out), read.frame(frame), key, out});
  }

  static void upsample(Runner& runner, Object frame, Object coarse, Object nodes) {
    Reader read(runner);
    const auto out = read.template grid<Node>(nodes, "nodes");
    launch(runner,
           UpsampleJob{extent_of(out), read.frame(frame), read.template grid<const Node>(coarse, "coarse"), out});
  }

  static void sweep(Runner& runner, Object frame, Object matching, Object sweep, Object nodes) {
    Reader read(runner);
    SweepJob job{};
    job.nodes = read.template grid<Node>(nodes, "nodes");
    job.extent = {(job.nodes.width + 1) / 2, job.nodes.height};
    job.frame = read.frame(frame), job.matching = read.matching(matching);
    job.key = field<uint32_t>(sweep, "key"), job.reach = field<float>(sweep, "reach");
    job.sure_from = field<float>(sweep, "sure_from"), job.edges_only = field<bool>(sweep, "edges_only");
    job.measurements = read.template matching_grid<Measurement>(sweep.attr("measurements"), "measurements", job.nodes);
    job.anchors = read.template optional_grid<const Anchor>(sweep.attr("anchors"), "anchors");
    job.guides = read.template matching_grid<const Guide>(sweep.attr("guides"), "guides", job.nodes);
    if (const nb::object origins = sweep.attr("origins"); !origins.is_none())
      job.origins =
          read.template matching_array<float>(origins, "origins", job.nodes, 2 * job.matching.propagated).data;
    for (job.parity = 0; job.parity < 2; ++job.parity) launch(runner, job);
  }

  static void pool(Runner& runner, Object frame, Object sweep, Object nodes) {
    Reader read(runner);
    const auto out = read.template grid<Node>(nodes, "nodes");
    const auto in = read.template matching_grid<const Measurement>(sweep.attr("measurements"), "measurements", out);
    const auto guides = read.template matching_grid<const Guide>(sweep.attr("guides"), "guides", out);
    require(in.data, "measurements", "are missing");
    launch(runner, PoolJob{extent_of(out), read.frame(frame), in, guides, out});
  }

  static void probe(Runner& runner, Object frame, Object matching, Object nodes, Object costs) {
    Reader read(runner);
    const Frame views = read.frame(frame);
    const auto in = read.template grid<Node>(nodes, "nodes");
    const auto out = read.template matching_array<float>(costs, "costs", in, size_t(views.sources.count));
    launch(runner, ProbeJob{extent_of(in), views, read.matching(matching), in, out.data});
  }

  static void confidence(Runner& runner, Object frame, Object grading, Object nodes, Object maps) {
    Reader read(runner);
    ConfidenceJob job{};
    job.nodes = read.template grid<const Node>(nodes, "nodes");
    job.extent = extent_of(job.nodes), job.frame = read.frame(frame);
    job.reprojection_sigma = field<float>(grading, "reprojection_sigma");
    job.normal_sigma = field<float>(grading, "normal_sigma");
    job.guides = read.template matching_grid<const Guide>(grading.attr("guides"), "guides", job.nodes);
    job.depth = read.template matching_array<float>(maps[0], "depth", job.nodes);
    job.normals = read.template matching_array<Vec3>(maps[1], "normals", job.nodes);
    job.factors = read.template matching_array<Vec3>(maps[2], "factors", job.nodes);
    require(job.frame.sources.nodes[0].data, "source nodes", "are missing");
    launch(runner, job);
  }

  static void sharpen(Runner& runner, Object colours, Object coarse, Object parts) {
    Reader read(runner);
    const auto out = read.template grid<Part>(parts, "parts");
    const auto in = read.template matching_grid<const Colour>(colours, "colours", out);
    launch(runner, SharpenJob{extent_of(out), in, read.template grid<const Part>(coarse, "coarse"), out});
  }

  static void guide(Runner& runner, Object frame, uint32_t key, Object nodes, Object anchors, Object fits,
                    Object guides) {
    Reader read(runner);
    const Frame views = read.frame(frame);
    require(views.parts.data, "parts", "are missing");
    const auto in = read.template grid<const Node>(nodes, "nodes");
    const auto found = read.template grid<Anchor>(anchors, "anchors");
    const auto fitted = read.template matching_grid<Guide>(fits, "fits", found);
    launch(runner, AnchorJob{extent_of(found), views, in, found});
    launch(runner, FitJob{extent_of(found), views, key, read_only(found), fitted});
    const auto out = read.template matching_grid<Guide>(guides, "guides", in);
    launch(runner, GuideJob{extent_of(out), views, read_only(found), read_only(fitted), out});
  }

  static void track(Runner& runner, Object frame, Object matching, Object nodes, Object points, Object sightings) {
    Reader read(runner);
    const Frame views = read.frame(frame);
    const auto out = read.template grid<Vec3>(points, "points");
    const auto seen = read.template matching_array<Sighting>(sightings, "sightings", out, 5 * views.sources.count);
    launch(runner, TrackJob{extent_of(out), views, read.matching(matching),
                            read.template grid<const Node>(nodes, "nodes"), out, seen.data});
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
    require(job.outputs % 8 == 0 && job.inputs > 0, "weights", "have the wrong shape");
    job.input = read.template array<const float>(input, "input", job.inputs);
    job.output = read.template array<float>(output, "output", job.outputs);
    job.extent = extent_of(job.output);
    if (!skip.is_none())
      job.skip = read.template matching_array<const float>(skip, "skip", job.output, job.outputs).data;
    require(((job.output.width - 1) * job.stride >> !!job.skip) < job.input.width, "output", "is too wide");
    launch(runner, job);
  }

  static void agree(Runner& runner, Object pinhole, Object agreement, Object witnesses, Object depth, Object confidence,
                    Object agreed) {
    Reader read(runner);
    const auto in = read.template array<const float>(depth, "depth");
    const auto out = read.template matching_array<float>(agreed, "agreed", in);
    launch(runner, AgreeJob{extent_of(in), read.pinhole(pinhole), read.agreement(agreement), read.witnesses(witnesses),
                            in, read.template matching_array<const float>(confidence, "confidence", in), out});
  }

  static void trim(Runner& runner, Object colours, Object depth, Object confidence, Object trimmed) {
    Reader read(runner);
    const auto in = read.template array<const float>(depth, "depth");
    launch(runner, TrimJob{extent_of(in), read.template matching_array<const Colour>(colours, "colours", in), in,
                           read.template matching_array<const float>(confidence, "confidence", in),
                           read.template matching_array<float>(trimmed, "trimmed", in)});
  }

  static void claim(Runner& runner, Object agreement, Object witnesses, Object depth, Object claimed) {
    Reader read(runner);
    const auto in = read.template array<const float>(depth, "depth");
    const auto out = read.template matching_array<float>(claimed, "claimed", in);
    launch(runner, ClaimJob{extent_of(in), read.agreement(agreement), read.witnesses(witnesses), in, out});
  }
};

template <class Runner>
void bind_jobs(nb::class_<Runner>& type) {
  using Of = Methods<Runner>;
  type.def("scatter", &Of::scatter).def("upsample", &Of::upsample).def("sweep", &Of::sweep).def("pool", &Of::pool);
  type.def("probe", &Of::probe)
      .def("confidence", &Of::confidence)
      .def("sharpen", &Of::sharpen)
      .def("guide", &Of::guide);
  type.def("convolve", &Of::convolve, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  type.def("track", &Of::track).def("agree", &Of::agree).def("trim", &Of::trim).def("claim", &Of::claim);
}

}  // namespace elasticmvs
