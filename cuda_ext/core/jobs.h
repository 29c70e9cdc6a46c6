// Plain data that describes one kernel launch. Every back end shares these types, so no code lives
// here: an inline function would be compiled once per instruction set under a single name.
//
// Terms used throughout cuda_ext/:
//   pixel   of the full-size image, with centres on integers. All positions are in these.
//   cell    a pixel of the current pyramid level. A depth "in cells" is a disparity in the typical source view.
//   w       inverse depth.
//   node    a grid point that holds a plane hypothesis.
//   site    a point of the coarser grid that the planar prior is fitted on.
//   part    the pixels whose embeddings lie within eta of a pixel's: one physical surface.
//   c_pho, c_geo, c_smo   photometric, geometric and smoothness confidence, each from 0 to 1.
//
// Methods cited:
//   ElasticMVS   "Learning elastic part representation for self-supervised multi-view stereopsis", NeurIPS 2022
//   ACMM         Xu and Tao, "Multi-Scale Geometric Consistency Guided Multi-View Stereo", CVPR 2019
//   ACMP         Xu and Tao, "Planar Prior Assisted PatchMatch Multi-View Stereo", AAAI 2020
#pragma once

#include <cstdint>

#include "constants.h"

namespace elasticmvs {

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

// The bytes are shares, times kFullShare.
struct alignas(16) Node {
  Plane plane;
  uint8_t photometric;  // c_pho
  uint8_t confidence;   // c_pho c_geo c_smo
  uint8_t probability;  // that its depth is right; 0 until it is judged
  uint8_t prior;        // the probability of the planar prior that it rests on; 0 for a match
};

// The inverse depth that a node's window measures, at the centroid of its texture.
struct alignas(16) Measurement {
  float x, y, w;
  float information;  // 1 / variance of w
};

// Grey levels times kTexelsPerGrey of a pixel and of the one below it: 8 bytes hold a bilinear sample's corners.
struct alignas(4) Texel {
  int16_t here, below;
};

struct Colour {
  uint32_t channels;  // three bytes, and one that is 255, or 0 where the pixel is masked out
};

// A unit vector of eight dimensions, as bytes of 128 + 127 z.
struct Embedding {
  uint32_t halves[2];
};

// The planar prior at one pixel.
struct alignas(16) PlanePrior {
  Plane plane;
  float probability;  // that the plane holds the pixel's depth
  float variance;     // of its w, if it does
  float rival;        // the probability of the best plane that lies elsewhere
  float no_surface;   // the probability that nothing lies within the depth range
  float unused;
};

struct Vec3 {
  float x, y, z;
};

// A plane w = m . (u, v, 1) over normalised image coordinates.
struct alignas(16) SharedPlane {
  Vec3 m;
  float share;  // of the sampled points that lie on it
};

// A learned model: see model.h.
struct Model {
  const float* weights;
  float* cues;  // receives the inputs, for training; may be null
};

struct Decision {
  float probability;  // that the depth is right
  float inferred;     // 1 where it rests on the planar prior, and else 0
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

// Laid out so that each lane can pick its source. Entries past `count` repeat the first, with nothing in view.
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

// A reference image and its sources at one pyramid level.
struct Frame {
  Pinhole camera;
  float w_far, w_near;
  float part_radius_squared;  // eta^2
  float tolerance;            // share of the depth within which it is right: see elasticmvs/stereo/tolerance.py
  Map<const Texel> texels;
  Map<const Colour> colours;
  Map<const Embedding> embedding;  // of the same size; may have no data
  Sources sources;
};

// Documented in elasticmvs/stereo/options.py.
struct Matching {
  float noise, colour_sigma, geometric_weight, smoothness, reprojection_sigma, normal_sigma;
  int propagated, perturbed;
};

struct Extent {
  int width, height;
};

struct InitialiseJob {
  Extent extent;
  Frame frame;
  uint32_t seed;
  Map<Node> nodes;
};

struct UpsamplePlanesJob {
  Extent extent;
  Frame frame;
  Map<const Node> coarse;
  Map<Node> nodes;
};

struct SweepJob {
  Extent extent;  // half the grid's width: the red or the black nodes
  Frame frame;
  Matching matching;
  uint32_t seed;
  int parity;
  float reach;      // share of the depth range that a perturbation may cross
  float sure_from;  // c_pho above which a node tries only nearby planes
  bool edges_only;  // update only nodes at colour edges whose neighbours hold other planes
  Map<Node> nodes;
  Map<Measurement> measurements;  // this and the rest may have no data
  Map<const PlanePrior> priors;
  float* origins;  // (height, width, 2 K_p): the pixels that each node's hypotheses came from
};

struct RefinePlanesJob {
  Extent extent;
  Frame frame;
  Map<const Measurement> measurements;
  Map<const PlanePrior> priors;  // may have no data
  Map<Node> nodes;
};

struct UpsampleEmbeddingJob {
  Extent extent;
  Map<const Colour> colours;
  Map<const Embedding> coarse;
  Map<Embedding> embedding;
};

struct SampleEvidenceJob {
  Extent extent;  // blocks, and views
  Frame frame;
  uint32_t seed;
  Map<const Node> nodes;
  Map<float> evidence;  // (kEvidenceFields, points)
};

struct FitSharedPlanesJob {
  Extent extent;
  uint32_t seed;
  Map<const float> evidence;
  Map<SharedPlane> planes;
};

struct DistinctPlanesJob {
  Extent extent;
  float tolerance;
  Map<const SharedPlane> fitted;
  Map<SharedPlane> planes;  // with a share of 0 for those that repeat another
};

struct FitPriorJob {
  Extent extent;
  Frame frame;
  uint32_t seed;
  Model model;
  Map<const Node> nodes;
  Map<const float> evidence;
  Map<const SharedPlane> shared;
  Map<const PlanePrior> earlier, source_priors[kMaxSources];  // from the pass before; no data in the first
  Map<PlanePrior> priors;
  float* tried;  // (height, width, kPriorHypotheses): receives their w, or NaN, for training; may be null
};

struct InterpolatePriorJob {
  Extent extent;
  Frame frame;
  Map<const PlanePrior> sites;
  Map<PlanePrior> priors;
};

struct JudgeNodesJob {
  Extent extent;
  Frame frame;
  Matching matching;
  Model model;
  Map<const Node> nodes;
  Map<const PlanePrior> priors;  // may have no data
  Map<Node> judged;
};

struct JudgePixelsJob {
  Extent extent;
  Frame frame;
  Model model;
  float cell;  // pixels; of the level that the nodes were judged on
  Map<const Node> nodes;
  Map<const Vec3> factors;
  Map<Decision> decisions;
};

// Where a source sees a point, and the inverse of that position's covariance. All zeros if it does not.
struct Observation {
  float x, y, xx, xy, yy;
};

// A pixel with the plane that it lies on. One of inverse depth 0 is not tracked.
struct Keypoint {
  float x, y;
  Plane plane;
};

// How far a source's window was moved from where the cameras put it, in the reference's pixels.
struct Offset {
  float x, y;
};

struct TrackJob {
  Extent extent;
  Frame frame;
  Matching matching;
  Map<const Keypoint> keypoints;
  Offset* offsets;            // (height, width, source_count): from the coarser level, and for the finer one
  Map<Vec3> points;           // x, y and w where the texture of each keypoint's window lies
  Observation* observations;  // (height, width, source_count)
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
struct EvaluatePlanesJob {
  Extent extent;
  Frame frame;
  Matching matching;
  Map<Node> nodes;  // receives c_pho
  float* costs;     // (height, width, source_count)
};

struct ConfidenceJob {
  Extent extent;
  Frame frame;
  Matching matching;
  Map<const Node> nodes;
  Map<float> depth;
  Map<Vec3> normals;
  Map<Vec3> factors;  // c_pho, c_geo, c_smo
};

struct NeighbourView {
  Link<float> link;
  Map<const float> depth;       // 0 where unknown or not confident
  Map<const float> confidence;  // of the same size
  float footprint;              // its pixel's size at unit depth, over the reference's
};

struct NeighbourViews {
  int count;
  NeighbourView views[kMaxSources];
};

// Documented in elasticmvs/fusion/options.py.
struct ConsistencyThresholds {
  float max_reprojection, max_depth_error, min_sine, min_support;
  int min_views;
};

struct CheckConsistencyJob {
  Extent extent;
  Pinhole camera;
  ConsistencyThresholds thresholds;
  NeighbourViews neighbours;
  Map<const float> depth, confidence;
  Map<float> consistent;
};

struct DeduplicateJob {
  Extent extent;
  ConsistencyThresholds thresholds;
  NeighbourViews neighbours;
  Map<const float> depth;
  Map<float> unique;
};

constexpr int kColourViews = 9;  // the reference and its first neighbours

struct ColourViews {
  ConsistencyThresholds thresholds;
  NeighbourViews neighbours;
  Map<const Colour> photos[kColourViews];
};

struct SampleColoursJob {
  Extent extent;
  ColourViews views;
  Map<const float> depth;
  float* samples;  // per node and view: three channels and r^2, or zeros
};

struct BlendColoursJob {
  Extent extent;
  ColourViews views;
  float gains[kColourViews][3], vignetting[2];
  Map<const float> depth;
  Map<Colour> colours;
};

// clang-format off
#define ELASTICMVS_FOR_EACH_JOB(X)                                                                      \
  X(InitialiseJob) X(UpsamplePlanesJob) X(UpsampleEmbeddingJob) X(SweepJob) X(RefinePlanesJob)          \
  X(EvaluatePlanesJob) X(ConfidenceJob) X(SampleEvidenceJob) X(FitSharedPlanesJob) X(DistinctPlanesJob) \
  X(FitPriorJob) X(InterpolatePriorJob) X(JudgeNodesJob) X(JudgePixelsJob) X(TrackJob) X(ConvolveJob)   \
  X(CheckConsistencyJob) X(DeduplicateJob) X(SampleColoursJob) X(BlendColoursJob)
// clang-format on

}  // namespace elasticmvs
