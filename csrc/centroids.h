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

struct Keypoint {
  Point point;  // In pixels of the first level.
  float score;
  int level;
};

// The best `budget` peaks above `threshold` whose centroids `mask` allows, best first. Ties go to
// the lower level, then to reading order. `mask` is absent or has the size of the first level.
std::vector<Keypoint> find_centroids(const std::vector<ScoreMap>& levels, float threshold,
                                     int64_t budget, Plane<const uint8_t> mask, int threads);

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
