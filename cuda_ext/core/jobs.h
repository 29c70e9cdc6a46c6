// Plain data that describes one kernel launch. Every back end shares these types, so no code lives
// here: an inline function would be compiled once per instruction set under a single name.
//
// All positions are in pixels of the full-size photo, with pixel centres on integers.
#pragma once

#include <cstdint>

namespace elasticmvs {

constexpr int kMaxSources = 16;     // keeps a job under CUDA's 4 KB of kernel arguments
constexpr int kMaxHypotheses = 16;  // each of K_p and K_r

// Cell (i, j) lies at pixel (i * step, j * step).
template <class T>
struct Map {
  T* data;
  int width, height;
  float step, per_step;
};

// Inverse depth w is affine in the pixel position on any plane.
struct Plane {
  float w, slope_x, slope_y;
};

struct alignas(16) Node {
  Plane plane;
  uint16_t photo;       // c_pho, from 0 to 65535
  uint16_t best_photo;  // the best that a window within its part found on this plane, at any level so far
};

constexpr uint16_t kFilled = 39321;  // both confidences of a node that a facet has filled; see facets/sight.py

// What a node's window says of the surface: the inverse depth where its texture lies.
struct alignas(16) Measurement {
  float x, y, w;
  float information;  // 1 / variance of w
};

// Grey levels times 128 of a pixel and of the one below it: 8 bytes hold a bilinear sample's corners.
struct alignas(4) Texel {
  int16_t here, below;
};

struct Colour {
  uint32_t channels;  // three bytes, and one that is 255, or 0 where the pixel is masked out
};

// A unit vector of eight dimensions, as bytes of 128 + 127 z.
struct Part {
  uint32_t halves[2];
};

// A node that stands for its block in the search for a part's pixels.
struct alignas(16) Anchor {
  float x, y, w;
  float weight;  // from c_pho * c_geo; 0 at a part's edge
  Part part;
  float slope_x, slope_y;
};

// The plane of a pixel's part.
struct alignas(16) Guide {
  Plane plane;
  float strength;  // from 0 to 1: many confident anchors lie on it, and they enclose the pixel
};

struct Vec3 {
  float x, y, z;
};

struct Pinhole {
  float fx, fy, cx, cy;
};

// Takes (x, y, 1, w) in one view to homogeneous pixel coordinates in another.
template <class T>
struct Transfer {
  T row[3][4];
};

template <class T>
struct Link {
  Transfer<T> there, back;
};

using PerSource = float[kMaxSources];

// Laid out for SIMD across the sources. Entries past `count` repeat the first, with nothing in view.
struct Sources {
  Link<PerSource> link;
  PerSource last_x, last_y;  // of the texels, in pixels
  PerSource zoom;            // its focal length over the reference's
  PerSource node_columns, node_rows;
  Map<const Texel> texels[kMaxSources];  // all of the reference's step
  Map<const Node> nodes[kMaxSources];    // all of one step; no data before the first geometric pass
  float parallax[4];                     // its mean square is [0] (x^2 + y^2) + [1] x + [2] y + [3]
  int count;
};

// A reference photo and its sources at one pyramid level.
struct Frame {
  Pinhole camera;
  float w_far, w_near;
  Map<const Texel> texels;
  Map<const Colour> colours;
  Map<const Part> parts;  // of the same size; no data without parts
  Sources sources;
};

// Documented in elasticmvs/stereo/options.py.
struct Matching {
  float noise, colour_sigma, geometric_weight, smoothness;
  int propagated, perturbed;
};

struct Extent {
  int width, height;
};

struct ScatterJob {
  Extent extent;
  Frame frame;
  uint32_t key;
  Map<Node> nodes;
};

struct UpsampleJob {
  Extent extent;
  Frame frame;
  Map<const Node> coarse;
  Map<Node> nodes;
};

struct SweepJob {
  Extent extent;  // half the grid's width: one colour of the chequerboard
  Frame frame;
  Matching matching;
  uint32_t key;
  int parity;
  float reach;      // share of the depth range that a perturbation may cross
  float sure_from;  // c_pho above which a node tries only nearby planes
  bool edges_only;  // leave nodes alone whose neighbours all agree with them
  Map<Node> nodes;
  Map<Measurement> measurements;  // this and the rest may have no data
  Map<const Anchor> anchors;
  Map<const Guide> guides;
  float* origins;  // (height, width, 2 K_p): the pixels that each node's candidates came from
};

struct PoolJob {
  Extent extent;
  Frame frame;
  Map<const Measurement> measurements;
  Map<const Guide> guides;  // may have no data
  Map<Node> nodes;
};

struct SharpenJob {
  Extent extent;
  Map<const Colour> colours;
  Map<const Part> coarse;
  Map<Part> parts;
};

struct AnchorJob {
  Extent extent;
  Frame frame;
  Map<const Node> nodes;
  Map<Anchor> anchors;
};

struct FitJob {
  Extent extent;
  Frame frame;
  uint32_t key;
  Map<const Anchor> anchors;
  Map<Guide> fits;  // each at its anchor's position
};

struct GuideJob {
  Extent extent;
  Frame frame;
  Map<const Anchor> anchors;
  Map<const Guide> fits;
  Map<Guide> guides;
};

// Where a source sees a point, and the inverse of that position's covariance. All zeros if it does not.
struct Sighting {
  float x, y, xx, xy, yy;
};

struct TrackJob {
  Extent extent;
  Frame frame;
  Matching matching;
  Map<const Node> nodes;
  Map<Vec3> points;     // x, y and w of each block's most confident node; zeros if it has none
  Sighting* sightings;  // (height, width, source_count)
};

// With `skip`, the input is enlarged twofold, and `skip` is added to the output.
struct ConvolveJob {
  Extent extent;
  int inputs, outputs, kernel, stride;
  bool relu;
  const float* weights;  // (kernel * kernel * inputs + 1, outputs); the last row is the bias
  const float* skip;
  Map<const float> input;
  Map<float> output;
};

// Scores given planes without changing them.
struct ProbeJob {
  Extent extent;
  Frame frame;
  Matching matching;
  Map<Node> nodes;  // receives c_pho
  float* costs;     // (height, width, source_count)
};

struct ConfidenceJob {
  Extent extent;
  Frame frame;
  float reprojection_sigma, normal_sigma;
  Map<const Node> nodes;
  Map<const Guide> guides;  // may have no data
  Map<float> depth;
  Map<Vec3> normals, factors;  // factors: c_pho, c_geo, c_smo
};

struct Witness {
  Link<float> link;
  Map<const float> depth;       // 0 where unknown or not confident
  Map<const float> confidence;  // of the same size
  float footprint;              // its pixel's size at unit depth, over the reference's
};

struct Witnesses {
  int count;
  Witness views[kMaxSources];
};

// Documented in elasticmvs/fusion/options.py.
struct Agreement {
  float max_reprojection, max_depth_error, min_sine, min_support;
  int min_views;
};

struct AgreeJob {
  Extent extent;
  Pinhole camera;
  Agreement agreement;
  Witnesses witnesses;
  Map<const float> depth, confidence;
  Map<float> agreed;
};

struct TrimJob {
  Extent extent;
  Map<const Colour> colours;
  Map<const float> depth, confidence;
  Map<float> trimmed;
};

struct ClaimJob {
  Extent extent;
  Agreement agreement;
  Witnesses witnesses;
  Map<const float> depth;
  Map<float> claimed;
};

// clang-format off
#define ELASTICMVS_FOR_EACH_JOB(X)                                                                   \
  X(ScatterJob) X(UpsampleJob) X(SweepJob) X(PoolJob) X(ProbeJob) X(ConfidenceJob) X(SharpenJob)     \
  X(AnchorJob) X(FitJob) X(GuideJob) X(TrackJob) X(ConvolveJob) X(AgreeJob) X(TrimJob) X(ClaimJob)
// clang-format on

}  // namespace elasticmvs
