// Edge-aware upsampling of planes and embeddings: each cell follows the coarse neighbour of the closest appearance.
#pragma once

#include "affinity.h"
#include "sources.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kColourPerEmbedding = 100.f;  // colour levels that weigh as much as a squared embedding distance of 1

// The coarse cells around the pixels of a span. A pixel on a coarse row or column has two that are the same.
struct Parents {
  Lanes columns[2];
  float rows[2];

  template <class T>
  ELASTICMVS_INLINE Parents(const Map<T>& coarse, Lanes x, float y) {
    const float last_column = float(coarse.width - 1), last_row = float(coarse.height - 1);
    columns[0] = to_float(truncate(lesser(x / coarse.step, Lanes(last_column))));
    columns[1] = lesser(if_less(columns[0] * coarse.step, x, columns[0] + 1.f, columns[0]), Lanes(last_column));
    rows[0] = float(int(lesser(y / coarse.step, last_row)));
    rows[1] = lesser(rows[0] + (rows[0] * coarse.step < y), last_row);
  }

  ELASTICMVS_INLINE int count() const { return rows[0] == rows[1] ? 2 : 4; }
  ELASTICMVS_INLINE Lanes column(int k) const { return columns[k & 1]; }
  ELASTICMVS_INLINE Lanes row(int k) const { return rows[k >> 1]; }
};

// The plane is blended with those of the other neighbours on the same surface.
ELASTICMVS_FUNCTION void run(const UpsamplePlanesJob& job, int span_index, int j) {
  const Frame& frame = job.frame;
  const Span span(span_index, j, job.nodes.width);
  const Lanes x = span.x * job.nodes.step, y = float(j) * job.nodes.step;
  const Parents around(job.coarse, x, float(j) * job.nodes.step);
  const Appearances own(frame, x, y);
  Lanes parents[4][4], least_difference = INFINITY, leader_w = 0.f, leader_prior = 0.f;
  for (int k = 0; k < around.count(); ++k) {
    Lanes* parent = parents[k];
    gather_records(job.coarse.data, cell_index(truncate(around.column(k)), truncate(around.row(k)), job.coarse.width),
                   parent);
    const Lanes their_x = around.column(k) * job.coarse.step, their_y = around.row(k) * job.coarse.step;
    const Lanes carried = parent[0] + parent[1] * (x - their_x) + parent[2] * (y - their_y);
    parent[0] = if_less(carried, frame.w_far, parent[0], if_less(carried, frame.w_near, carried, parent[0]));
    const Lanes difference = own.distance(Appearances(frame, their_x, their_y), 1.f, kColourPerEmbedding);
    leader_w = if_less(difference, least_difference, parent[0], leader_w);
    leader_prior = if_less(difference, least_difference, share_in<3>(parent[3]), leader_prior);
    least_difference = lesser(difference, least_difference);
  }

  const Lanes one_cell = Lanes(frame.texels.step) / typical_parallax(frame, x, y, leader_w);
  Lanes sums[6] = {0.f, 0.f, 0.f, 0.f, 0.f, 0.f}, count = 0.f;
  for (int k = 0; k < around.count(); ++k) {
    const Lanes *parent = parents[k], gap = magnitude(parent[0] - leader_w);
    const Lanes each[6] = {
        parent[0], parent[1], parent[2], share_in<0>(parent[3]), share_in<1>(parent[3]), share_in<2>(parent[3])};
    for (int n = 0; n < 6; ++n) sums[n] = if_less(one_cell, gap, sums[n], sums[n] + each[n]);
    count = if_less(one_cell, gap, count, count + 1.f);
  }
  const Lanes scale = Lanes(1.f) / count;
  span.write(job.nodes, sums[0] * scale, sums[1] * scale, sums[2] * scale,
             packed_shares(sums[3] * scale, sums[4] * scale, sums[5] * scale, leader_prior));
}

ELASTICMVS_FUNCTION void run(const UpsampleEmbeddingJob& job, int span_index, int j) {
  const Span span(span_index, j, job.embedding.width);
  const Parents around(job.coarse, span.x * job.embedding.step, float(j) * job.embedding.step);
  const Words own = gather_words(job.colours.data, span.cell);
  Lanes least = INFINITY, column = 0.f, row = 0.f;
  for (int k = 0; k < around.count(); ++k) {
    const Words cell = nearest_cells(job.colours, around.column(k) * job.coarse.step, around.row(k) * job.coarse.step);
    const Lanes difference = sum_of_byte_gaps(own, gather_words(job.colours.data, cell));
    column = if_less(difference, least, around.column(k), column), row = if_less(difference, least, around.row(k), row);
    least = lesser(difference, least);
  }
  const Embeddings chosen =
      embeddings_at(job.coarse.data, cell_index(truncate(column), truncate(row), job.coarse.width));
  span.write(job.embedding, from_bits(chosen.halves[0]), from_bits(chosen.halves[1]));
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
