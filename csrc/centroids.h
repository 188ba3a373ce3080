// Blob centroid extraction: the best peaks of a pyramid of score maps, to a fraction of a pixel.
#pragma once

#include <vector>

#include "centroids_math.h"
#include "isa.h"

namespace cvlearnedkp {

struct Peak {
  float score;
  int level, y, x;
};

// For each image, the best peaks above `threshold` whose centroids its mask allows, best first.
// Ties go to the lower level, then to reading order. Each detection's label is its level.
struct CentroidJob {
  // Of the first image. The others follow it in memory.
  std::vector<ScoreMap> levels;
  float threshold;
  bool scale_extrema;  // A peak must also top the levels next to its own.
  MaskedImages images;
  Detections found;
};

void find_centroids(const CentroidJob& job, int threads);

template <Isa isa>
struct PeakRows {
  // Floats in a row of scratch beyond the map's width.
  static constexpr int kPadding = 32;
  static constexpr int kScratchRows = 12;

  // Writes the peaks of rows [begin, end), which keep clear of the border, and counts them.
  // `scratch` starts zeroed.
  static int scan(const ScoreMap& map, int level, float threshold, int begin, int end,
                  float* scratch, Peak* peaks);
};

}  // namespace cvlearnedkp
