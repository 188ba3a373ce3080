// The arithmetic of one peak. Its specification is training/reference.py.
#pragma once

#include <cmath>

#include "plane.h"

namespace cvlearnedkp {

constexpr int kPeakRadius = 2;
constexpr int kPeakBorder = 4;  // No peak lies nearer to an edge.
constexpr int kScoreCell = 4;

struct Point {
  float x, y;
};

// The images that a pyramid's levels show, in whose pixels keypoints lie.
struct MaskedImages {
  int width, height;
  const uint8_t* masks;  // Absent, which allows everything, or one for each image.

  // OpenCV's rule: the mask is read at the nearest pixel.
  CVLEARNEDKP_INLINE bool allow(int64_t image, Point point) const {
    if (!masks) return true;
    const int x = clamped<float>(point.x + 0.5f, 0, width - 1);
    const int y = clamped<float>(point.y + 0.5f, 0, height - 1);
    return masks[(image * height + y) * width + x] != 0;
  }
};

// Where a kernel writes the keypoints of a batch: `capacity` rows for each image, of which those
// beyond the image's count are left as they were.
struct Detections {
  int images, capacity;
  int32_t* counts;
  Point* xy;
  float* score;
  int32_t* label;

  CVLEARNEDKP_INLINE void write(int image, int rank, Point point, float value, int tag) const {
    const int64_t row = static_cast<int64_t>(image) * capacity + rank;
    xy[row] = point;
    score[row] = value;
    label[row] = tag;
  }
};

// One level's scores as the network writes them: 4x4 cells in reading order, 16 floats each.
struct ScoreMap {
  const float* cells;
  int cells_down, cells_across;
  int width, height;  // In pixels, without padding.

  CVLEARNEDKP_INLINE ScoreMap of_image(int64_t image) const {
    const int64_t skipped = image * cells_down * cells_across * kScoreCell * kScoreCell;
    return {cells + skipped, cells_down, cells_across, width, height};
  }

  CVLEARNEDKP_INLINE const float* at(unsigned x, unsigned y) const {
    const int64_t cell = static_cast<int64_t>(y / kScoreCell) * cells_across + x / kScoreCell;
    return cells + (cell * kScoreCell + y % kScoreCell) * kScoreCell + x % kScoreCell;
  }
};

// Whether score(0, 0) is the maximum of its window. Of equals, the first in reading order is.
template <class Score>
CVLEARNEDKP_INLINE bool is_peak(const Score& score) {
  const float centre = score(0, 0);
  bool highest = true;
  for (int dy = -kPeakRadius; dy <= kPeakRadius; ++dy) {
    for (int dx = -kPeakRadius; dx <= kPeakRadius; ++dx) {
      const bool earlier = dy < 0 || (dy == 0 && dx < 0);
      highest &= earlier ? centre > score(dx, dy) : centre >= score(dx, dy);
    }
  }
  return highest;
}

// Whether a pixel's score is at least that of the same place on another level.
CVLEARNEDKP_INLINE bool tops(const ScoreMap& map, int x, int y, const ScoreMap& other) {
  const int64_t across = (2 * int64_t{x} + 1) * other.width / (2 * int64_t{map.width});
  const int64_t down = (2 * int64_t{y} + 1) * other.height / (2 * int64_t{map.height});
  return *map.at(x, y) >= *other.at(across, down);
}

// The softmax centroid of the window around a peak, in pixels of an image of the given size.
CVLEARNEDKP_INLINE Point centroid(const ScoreMap& map, int x, int y, int width, int height) {
  const float peak = *map.at(x, y);
  float total = 0, across = 0, down = 0;
  for (int dy = -kPeakRadius; dy <= kPeakRadius; ++dy) {
    for (int dx = -kPeakRadius; dx <= kPeakRadius; ++dx) {
      const float score = *map.at(x + dx, y + dy);
      const float weight = score == peak ? 1 : expf(score - peak);  // Right for infinity too.
      total += weight;
      across += weight * dx;
      down += weight * dy;
    }
  }
  return {(x + 0.5f + across / total) * (static_cast<float>(width) / map.width) - 0.5f,
          (y + 0.5f + down / total) * (static_cast<float>(height) / map.height) - 0.5f};
}

// The softmax mean of the five bins around the best of a circular histogram, in [0, 360) degrees.
CVLEARNEDKP_INLINE float histogram_degrees(const float* logits, int bins) {
  int best = 0;
  float peak = logits[0];
  for (int bin = 1; bin < bins; ++bin) {
    best = logits[bin] > peak ? bin : best;
    peak = larger(logits[bin], peak);
  }
  float total = 0, shift = 0;
  for (int step = -2; step <= 2; ++step) {
    const float weight = expf(logits[(best + step + bins) % bins] - peak);
    total += weight;
    shift += weight * step;
  }
  const float degrees = (best + shift / total) * (360.0f / bins);
  const float wrapped = degrees < 0 ? degrees + 360 : degrees;
  return wrapped < 360 ? wrapped : 0;
}

}  // namespace cvlearnedkp
