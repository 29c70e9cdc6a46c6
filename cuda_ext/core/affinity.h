// Distances between two pixels, in colour and in embedding.
#pragma once

#include "span.h"

namespace elasticmvs::ELASTICMVS_TARGET {

constexpr float kPerEmbeddingUnit = 1.f / (127.f * 127.f);

// (1 - t / 8)^8: close to exp(-t), and 0 from t = 8. Formulas in comments write it as exp(-t).
template <class T>
ELASTICMVS_INLINE T falloff(T t) {
  return square(square(square(greater(T(1.f) - t * 0.125f, T(0.f)))));
}

ELASTICMVS_INLINE bool is_masked(Colour colour) { return colour.channels >> 24 == 0; }

// 1 or 0.
ELASTICMVS_INLINE Lanes is_unmasked(const Frame& frame, Lanes x, Lanes y) {
  return lesser(bit_field<24, 8>(gather_words(frame.colours.data, nearest_cells(frame.colours, x, y))), Lanes(1.f));
}

// Summed over the channels. The fourth keeps masked pixels out of every window.
ELASTICMVS_INLINE float colour_distance(Colour a, Colour b) { return float(sum_of_byte_gaps(a.channels, b.channels)); }

ELASTICMVS_INLINE Lanes colour_distance(const Map<const Colour>& colours, Words cells, Colour b) {
  return sum_of_byte_gaps(gather_words(colours.data, cells), repeated(b.channels));
}

// Squared distance between two unit vectors.
ELASTICMVS_INLINE float embedding_distance(Embedding a, Embedding b) {
  return float(sum_of_squared_byte_gaps(a, b)) * kPerEmbeddingUnit;
}

struct Embeddings {
  Words halves[2];
};

ELASTICMVS_INLINE Embeddings embeddings_at(const Embedding* first, Words cells) {
  int32_t indices[kLanes];
  store(indices, cells);
  keep_in_memory(indices);
  Embeddings found{};
  load_pairs<sizeof(Embedding)>(first, indices, found.halves);
  return found;
}

ELASTICMVS_INLINE Lanes embedding_distance(const Embeddings& a, const Embeddings& b) {
  return (sum_of_squared_byte_gaps(a.halves[0], b.halves[0]) + sum_of_squared_byte_gaps(a.halves[1], b.halves[1])) *
         kPerEmbeddingUnit;
}

ELASTICMVS_INLINE Lanes embedding_distance(const Embedding* first, Words cells, Embedding b) {
  return embedding_distance(embeddings_at(first, cells), {{repeated(b.halves[0]), repeated(b.halves[1])}});
}

ELASTICMVS_INLINE bool is_in_part(const Frame& frame, Embedding own, Embedding other) {
  return embedding_distance(own, other) <= frame.part_radius_squared;
}

// Without an embedding, all pixels are of one part.
struct Appearance {
  Colour colour;
  Embedding embedding;
};

ELASTICMVS_INLINE Appearance appearance_at(const Frame& frame, float x, float y) {
  const int i = nearest_column(frame.colours, x), j = nearest_row(frame.colours, y);
  return {at(frame.colours, i, j), frame.embedding.data ? at(frame.embedding, i, j) : Embedding{}};
}

// That of one pixel per lane.
struct Appearances {
  Words colour;
  Embeddings embedding;

  ELASTICMVS_INLINE Appearances(const Frame& frame, Lanes x, Lanes y) {
    const Words cells = nearest_cells(frame.colours, x, y);
    colour = gather_words(frame.colours.data, cells);
    embedding = frame.embedding.data ? embeddings_at(frame.embedding.data, cells) : Embeddings{};
  }
  ELASTICMVS_INLINE Lanes distance(const Appearances& other, float per_colour, float per_embedding) const {
    return mul_add(sum_of_byte_gaps(colour, other.colour), per_colour,
                   embedding_distance(embedding, other.embedding) * per_embedding);
  }
};

// The largest squared embedding distance to the four pixels that lie `margin` away.
ELASTICMVS_INLINE float embedding_spread(const Map<const Embedding>& embedding, float x, float y, float margin) {
  const Embedding own = nearest(embedding, x, y);
  float farthest = 0;
  for (int side = 0; side < 4; ++side) {
    const float offset = side & 1 ? margin : -margin;
    const Embedding beside = nearest(embedding, x + (side & 2 ? 0 : offset), y + (side & 2 ? offset : 0));
    farthest = greater(farthest, embedding_distance(own, beside));
  }
  return farthest;
}

}  // namespace elasticmvs::ELASTICMVS_TARGET
