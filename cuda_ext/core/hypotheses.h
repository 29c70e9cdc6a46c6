// The plane hypotheses of a node: its own, the planar prior's, a source view's, K_p propagated ones and K_r perturbed
// ones. Nearby ones are sampled adaptively as in ACMM, and far ones from the node's part as in ElasticMVS.
#pragma once

#include "affinity.h"
#include "sources.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kMinSeparation = 0.25f;  // cells; closer planes count as one hypothesis
constexpr int kFirstPartTurn = 6;        // hypotheses from nearby nodes before the first from anywhere in the part

constexpr int kHypothesisRoom = 3 + 2 * kMaxHypotheses;  // the own, the prior's, a source's, K_p and K_r

// A stream per lane. `turn` numbers the draws, so that none depends on what other lanes have needed.
struct LaneRandom {
  Random streams[kLanes];
  uint32_t draw = 0;

  ELASTICMVS_INLINE LaneRandom(uint32_t seed, Lanes i, int j) {
    for (int k = 0; k < kLanes; ++k) streams[k] = Random(seed, int(lane(i, k)), j);
  }
  ELASTICMVS_INLINE void begin(int turn) { draw = uint32_t(turn) << 8; }
  ELASTICMVS_INLINE Lanes unit() {
    float values[kLanes];
    ++draw;
    for (int k = 0; k < kLanes; ++k) values[k] = float(int32_t(streams[k].bits_at(draw) >> 8)) * (1.f / 16777216.f);
    return load(values);
  }
  ELASTICMVS_INLINE Lanes symmetric() { return mul_add(unit(), 2.f, -1.f); }
  ELASTICMVS_INLINE Lanes below(int count) {
    return to_float(truncate(lesser(unit() * float(count), Lanes(float(count - 1)))));
  }
};

// The nodes under update, of one colour in one row, with the scales that turn differences of planes into image cells.
struct Sites {
  Lanes i, j;
  SpanNodes nodes;
  Appearances appearances;
  Lanes cells_per_w;
  float window_radius;  // pixels

  ELASTICMVS_INLINE Sites(const SweepJob& job, Lanes columns, int row)
      : i(columns),
        j(float(row)),
        nodes(job.nodes, i, j),
        appearances(job.frame, nodes.x, nodes.y),
        cells_per_w(typical_parallax(job.frame, nodes.x, nodes.y, nodes.w) * job.frame.texels.per_step),
        window_radius(3.f * job.frame.texels.step) {}
};

// Nodes at some distance from the sites. Where that is off the grid, the site's own stands in.
struct Offsets {
  Lanes i, j, is_inside;

  ELASTICMVS_INLINE Offsets(const Map<Node>& nodes, const Sites& sites, Lanes di, Lanes dj)
      : i(sites.i + di), j(sites.j + dj) {
    const Lanes to_end = lesser(Lanes(float(nodes.width - 1)) - i, Lanes(float(nodes.height - 1)) - j);
    is_inside = is_less(-0.5f, lesser(lesser(i, j), to_end));
    i = where(is_inside, i, sites.i), j = where(is_inside, j, sites.j);
  }
};

// Of those that it is offered, the node of the highest confidence c.
struct MostConfident {
  Lanes i, j, confidence;

  ELASTICMVS_INLINE void offer(const Map<Node>& nodes, const Offsets& other, Lanes is_eligible) {
    const Words words = cell_index(truncate(other.i), truncate(other.j), nodes.width);
    Lanes fields[4];
    gather_records(nodes.data, words, fields);
    const Lanes theirs = where(is_eligible, share_in<1>(fields[3]), -1.f), wins = is_less(confidence, theirs);
    i = where(wins, other.i, i), j = where(wins, other.j, j), confidence = greater(theirs, confidence);
  }
};

// Distinct planes, the node's own first. Smaller differences are left to the Gauss-Newton step.
struct Hypotheses {
  Planes planes[kHypothesisRoom];
  Lanes is_held[kHypothesisRoom];  // a lane that holds none repeats its own plane
  Lanes has_any = 0.f;
  int count = 1;

  ELASTICMVS_INLINE explicit Hypotheses(const Sites& sites) { planes[0] = sites.nodes.planes(); }

  ELASTICMVS_INLINE void add(const Planes& plane, Lanes wanted, const Sites& sites, const Frame& frame) {
    Lanes nearest = INFINITY;  // a bound on the difference in w over the window
    for (int k = 0; k < count; ++k) {
      const Lanes tilt = magnitude(plane.slope_x - planes[k].slope_x) + magnitude(plane.slope_y - planes[k].slope_y);
      nearest = lesser(mul_add(tilt, sites.window_radius, magnitude(plane.w - planes[k].w)), nearest);
    }
    const Lanes held =
        where(allowance<Lanes>(plane, frame), if_less(kMinSeparation, nearest * sites.cells_per_w, wanted, 0.f), 0.f);
    if (!positive_lanes(held)) return;
    planes[count] = where(held, plane, planes[0]), is_held[count++] = held, has_any = greater(held, has_any);
  }
};

// Ring 0 is the adjacent node. Each further ring is the most confident of four nodes, ever farther along the ray.
ELASTICMVS_INLINE MostConfident along_ray(const SweepJob& job, const Sites& sites, Lanes di, Lanes dj, int ring) {
  if (!ring) {
    const Offsets adjacent(job.nodes, sites, di, dj);
    return {adjacent.i, adjacent.j, 0.f};
  }
  MostConfident best{sites.i, sites.j, -1.f};
  ELASTICMVS_ROLLED
  for (int n = 3; n >= 0; --n) {
    const float distance = float((1 << (2 * ring - 1)) + 1 + (n << ring));
    const Offsets other(job.nodes, sites, di * distance, dj * distance);
    best.offer(job.nodes, other, other.is_inside);
  }
  return best;
}

// The most confident node of the part, among a few of the other colour drawn at growing distances.
ELASTICMVS_INLINE MostConfident from_part(const SweepJob& job, const Sites& sites, LaneRandom& random) {
  const Map<Node>& nodes = job.nodes;
  const Map<const Embedding>& embedding = job.frame.embedding;
  MostConfident best{sites.i, sites.j, share_in<1>(sites.nodes.shares)};
  ELASTICMVS_ROLLED
  for (int reach = 4; reach < greater(nodes.width, nodes.height); reach *= 2) {
    const Lanes down = random.below(2 * reach), is_odd = bit_field<0, 1>(truncate(down));
    const Offsets other(nodes, sites, mul_add(random.below(reach), 2.f, Lanes(float(1 - reach)) - is_odd),
                        down - float(reach));
    const Embeddings theirs =
        embeddings_at(embedding.data, nearest_cells(embedding, other.i * nodes.step, other.j * nodes.step));
    best.offer(nodes, other,
               is_less(embedding_distance(sites.appearances.embedding, theirs), job.frame.part_radius_squared));
  }
  return best;
}

// The plane that a source holds where it sees the node's point.
ELASTICMVS_INLINE Planes from_source(const LaneSources& source, const SpanNodes& own) {
  const Transfer<Lanes> transfer = link_of(source).there;
  const ImagePoint<Lanes> there = transfer_point(transfer, ImagePoint<Lanes>{own.x, own.y, own.w});
  const SourceNodes theirs = nodes_at(source, there);
  return plane_in_reference([&](int r, int c) { return transfer.row[r][c]; },
                            Planes{theirs.w, theirs.slope_x, theirs.slope_y}, there.x, there.y, own.x, own.y);
}

// A node that is not `searching` tries only its adjacent nodes' planes and a source's.
ELASTICMVS_INLINE void propagate(Hypotheses& hypotheses, const SweepJob& job, const Sites& sites, Lanes wanted,
                                 Lanes searching, LaneRandom& random) {
  const Frame& frame = job.frame;
  const Lanes starts_across = random.below(2);
  if (frame.sources.nodes[0].data && !job.edges_only)
    hypotheses.add(from_source({frame.sources, truncate(random.below(frame.sources.count))}, sites.nodes), wanted,
                   sites, frame);
  const int count = job.matching.propagated;
  ELASTICMVS_ROLLED
  for (int turn = 0; turn < (positive_lanes(searching) ? count : lesser(count, 4)); ++turn) {
    random.begin(1 + turn);
    const Lanes across = turn & 2 ? Lanes(1.f) - starts_across : starts_across, sign = turn & 1 ? -1.f : 1.f;
    const MostConfident found = frame.embedding.data && turn >= kFirstPartTurn
                                    ? from_part(job, sites, random)
                                    : along_ray(job, sites, sign * across, sign - sign * across, turn / 4);
    const SpanNodes other(job.nodes, found.i, found.j);
    const Lanes takes = turn < 4 ? wanted : searching;
    hypotheses.add(other.planes_at(sites.nodes.x, sites.nodes.y), takes, sites, frame);
    for_each_lane(job.origins ? positive_lanes(takes) : 0, [&](int k) {
      const int i = int(lane(sites.i, k)), j = int(lane(sites.j, k));
      const bool is_own = int(lane(found.i, k)) == i && int(lane(found.j, k)) == j;
      float* origin = job.origins + 2 * (size_t(j * job.nodes.width + i) * count + turn);
      origin[0] = is_own ? NAN : lane(other.x, k), origin[1] = is_own ? NAN : lane(other.y, k);
    });
  }
}

// A plane of inverse depth w, tilted from `from` by up to `tilt` (a tangent) about each axis.
ELASTICMVS_INLINE Planes tilted(const Planes& from, Lanes w, float tilt, const Pinhole& camera, LaneRandom& random) {
  const Lanes slope_x = mul_add(random.symmetric(), tilt / camera.fx, from.slope_x / from.w);
  const Lanes slope_y = mul_add(random.symmetric(), tilt / camera.fy, from.slope_y / from.w);
  return {w, slope_x * w, slope_y * w};
}

ELASTICMVS_INLINE Planes random_plane(const Frame& frame, float tilt, LaneRandom& random) {
  const Lanes w = mul_add(random.unit(), frame.w_near - frame.w_far, frame.w_far);
  return tilted({1.f, 0.f, 0.f}, w, tilt, frame.camera, random);
}

// In turn: any depth at all, a nearby depth, and another tilt.
ELASTICMVS_INLINE Planes perturb(const Planes& plane, int turn, const SweepJob& job, LaneRandom& random) {
  const Frame& frame = job.frame;
  random.begin(1 + kMaxHypotheses + turn);
  if (turn % 3 == 0) return random_plane(frame, 0.5f, random);
  if (turn % 3 == 2) return tilted(plane, plane.w, 1.f, frame.camera, random);
  const Lanes w = mul_add(random.symmetric(), job.reach * (frame.w_near - frame.w_far), plane.w);
  return tilted(plane, w, job.reach, frame.camera, random);
}

ELASTICMVS_FUNCTION void run(const InitialiseJob& job, int span_index, int j) {
  const Span span(span_index, j, job.nodes.width);
  LaneRandom random(job.seed, span.x, j);
  const Planes plane = random_plane(job.frame, 1.f, random);
  span.write(job.nodes, plane.w, plane.slope_x, plane.slope_y, 0.f);
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
