// The methods that both back ends' Runner classes offer to Python, one per job.
#pragma once

#include "reader.h"

namespace elasticmvs {

template <class T>
Extent extent_of(const Map<T>& map) {
  return {map.width, map.height};
}

template <class Runner, class Job>
void launch(Runner& runner, const Job& job) {
  const nb::gil_scoped_release released;
  runner.launch(job);
}

template <class Runner>
void bind_jobs(nb::class_<Runner>& type) {
  using nb::handle;

  type.def("scatter", [](Runner& runner, handle frame, uint32_t key, handle nodes) {
    Reader read(runner);
    const auto out = read.template grid<Node>(nodes, "nodes");
    launch(runner, ScatterJob{extent_of(out), read.frame(frame), key, out});
  });

  type.def("upsample", [](Runner& runner, handle frame, handle coarse, handle nodes) {
    Reader read(runner);
    const auto out = read.template grid<Node>(nodes, "nodes");
    launch(runner,
           UpsampleJob{extent_of(out), read.frame(frame), read.template grid<const Node>(coarse, "coarse nodes"), out});
  });

  type.def("sweep", [](Runner& runner, handle frame, handle matching, handle sweep, handle nodes) {
    Reader read(runner);
    const auto out = read.template grid<Node>(nodes, "nodes");
    const auto measurements = read.template optional_grid<Measurement>(sweep.attr("measurements"), "measurements");
    if (measurements.data) require_same_size(out, measurements, "measurements");
    SweepJob job{{(out.width + 1) / 2, out.height},
                 read.frame(frame),
                 read.matching(matching),
                 field<uint32_t>(sweep, "key"),
                 0,
                 field<float>(sweep, "reach"),
                 field<bool>(sweep, "edges_only"),
                 out,
                 measurements};
    for (job.parity = 0; job.parity < 2; ++job.parity) launch(runner, job);
  });

  type.def("pool", [](Runner& runner, handle frame, handle measurements, handle nodes) {
    Reader read(runner);
    const auto out = read.template grid<Node>(nodes, "nodes");
    const auto in = read.template grid<const Measurement>(measurements, "measurements");
    require_same_size(out, in, "measurements");
    launch(runner, PoolJob{extent_of(out), read.frame(frame), in, out});
  });

  type.def("probe", [](Runner& runner, handle frame, handle matching, handle nodes, handle costs) {
    Reader read(runner);
    const Frame views = read.frame(frame);
    const auto in = read.template grid<Node>(nodes, "nodes");
    const auto out = read.template array<float>(costs, "costs", size_t(views.sources.count));
    require_same_size(in, out, "costs");
    launch(runner, ProbeJob{extent_of(in), views, read.matching(matching), in, out.data});
  });

  type.def("confidence", [](Runner& runner, handle frame, float reprojection_sigma, float normal_sigma, handle nodes,
                            handle depth, handle normals, handle factors) {
    Reader read(runner);
    const auto in = read.template grid<const Node>(nodes, "nodes");
    const ConfidenceJob job{extent_of(in),
                            read.frame(frame),
                            reprojection_sigma,
                            normal_sigma,
                            in,
                            read.template array<float>(depth, "depth"),
                            read.template array<Vec3>(normals, "normals"),
                            read.template array<Vec3>(factors, "factors")};
    require(job.frame.sources.nodes[0].data, "source nodes", "are missing");
    require_same_size(in, job.depth, "depth");
    require_same_size(in, job.normals, "normals");
    require_same_size(in, job.factors, "factors");
    launch(runner, job);
  });

  type.def("agree",
           [](Runner& runner, handle pinhole, handle agreement, handle witnesses, handle depth, handle agreed) {
             Reader read(runner);
             const auto in = read.template array<const float>(depth, "depth");
             const auto out = read.template array<float>(agreed, "agreed");
             require_same_size(in, out, "agreed");
             launch(runner, AgreeJob{extent_of(in), read.pinhole(pinhole), read.agreement(agreement),
                                     read.witnesses(witnesses), in, out});
           });

  type.def("claim", [](Runner& runner, handle agreement, handle witnesses, handle depth, handle claimed) {
    Reader read(runner);
    const auto in = read.template array<const float>(depth, "depth");
    const auto out = read.template array<float>(claimed, "claimed");
    require_same_size(in, out, "claimed");
    launch(runner, ClaimJob{extent_of(in), read.agreement(agreement), read.witnesses(witnesses), in, out});
  });
}

}  // namespace elasticmvs
