// The average-pooled hypercolumn gather: samples of several feature maps around each keypoint,
// placed and steered in the keypoint's frame.
#pragma once

#include <vector>

#include "hypercolumns_math.h"
#include "integer_network.h"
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

// Consecutive samples that differ only in their place and spin, so that vectors can place them.
struct Run {
  static constexpr int kLength = 8;

  int first, count;
  float x[kLength], y[kLength];
};

// Which samples to take, laid out once for the kernel.
struct Pattern {
  // `strides` and `channels` describe each map, and `frequencies` each pair of the widest.
  Pattern(std::vector<Sample> samples, const std::vector<int>& strides, std::vector<int> channels,
          std::vector<int> frequencies);

  std::vector<Sample> samples;
  std::vector<int> channels, frequencies;
  std::vector<float> cells_per_pixel;  // Of each map.
  std::vector<int> widths;             // Of each output array.
  std::vector<int> column;             // Of each sample, in its output array.
  std::vector<Run> runs;
  // For each sample, a cosine for each channel of the widest map and then a sine for each.
  std::vector<float> spins;
};

struct GatherJob {
  const Pattern& pattern;
  // Every map of the first image's first level, then of its second, and so on. The same map of the
  // other images follows each in memory.
  std::vector<FeatureMap> maps;
  std::vector<Zoom> zooms;  // Of each level.
  Frames frames;
  std::vector<Plane<float>> outputs;
};

void gather_hypercolumns(const GatherJob& job, int threads);

// Passes the hypercolumns through `head` while they are in the cache. The job's only output
// receives the head's.
void gather_into_head(const GatherJob& job, const IntegerNetwork& head, int threads);

// Where one keypoint's run reads its map. The corners are for samples that are not pooled.
struct RunTaps {
  int first[2][Run::kLength];  // Of the spans across and down.
  float fraction[2][Run::kLength];
  int row[2][Run::kLength], column[2][Run::kLength];  // Within the map.
  float weight[2][2][Run::kLength];
};

template <Isa isa>
struct HypercolumnRows {
  // Writes one keypoint's samples to a row of each output. `phase` has four floats for each
  // frequency, and `taps` an entry for each run.
  static void gather(const GatherJob& job, int64_t keypoint, const Plane<float>* outputs,
                     int64_t row, float* phase, RunTaps* taps);
};

}  // namespace cvlearnedkp
