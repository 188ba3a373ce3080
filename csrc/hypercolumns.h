// The average-pooled hypercolumn gather: samples of several feature maps around each keypoint,
// placed and steered in the keypoint's frame.
#pragma once

#include <vector>

#include "hypercolumns_math.h"
#include "isa.h"
#include "plane.h"

namespace cvlearnedkp {

constexpr int kChannelStep = 8;
constexpr int kMaxFrequency = 8;

struct Sample {
  int map;
  float x, y;  // In the keypoint's frame, in pixels of its level.
  float spin;  // Radians by which the channels are steered beyond the keypoint's angle.
  int pool;    // Side of the averaging window, in cells. Odd.
  int input;   // The output array that receives it, after the earlier samples for that array.
};

// Which samples to take, laid out once for the kernel.
struct Pattern {
  // `strides` and `channels` describe each map, and `frequencies` each pair of the widest.
  Pattern(std::vector<Sample> samples, const std::vector<int>& strides, std::vector<int> channels,
          std::vector<int> frequencies);

  std::vector<Sample> samples;
  std::vector<int> channels, frequencies;
  std::vector<int> widths;  // Of each output array.
  // For each sample.
  std::vector<int> column, pool;
  std::vector<float> x, y, cells_per_pixel;
  // For each sample, a cosine for each channel of the widest map and then a sine for each.
  std::vector<float> spins;
};

struct Frames {
  int64_t count;
  const int32_t* level;
  const float* xy;       // In pixels of the level.
  const float* degrees;  // From +x toward +y.
  const float* scale;    // Enlarges the pattern.
  const float* offsets;  // Absent, or (count, samples, 2), added to each sample's x and y.
};

// `maps` holds every map of the first level, then of the second, and so on.
void gather_hypercolumns(const Pattern& pattern, const std::vector<FeatureMap>& maps,
                         const Frames& frames, const std::vector<Plane<float>>& outputs,
                         int threads);

template <Isa isa>
struct HypercolumnRows {
  // Does the `listed` keypoints. `phase` holds four floats for each frequency, and `spans` two
  // entries for each sample.
  static void gather(const Pattern& pattern, const FeatureMap* maps, const Frames& frames,
                     const Plane<float>* outputs, const int* keypoints, int listed, float* phase,
                     Span* spans);
};

}  // namespace cvlearnedkp
