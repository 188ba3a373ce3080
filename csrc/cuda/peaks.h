// Peaks with sub-pixel centroids. No two peaks share a 3x3 square, so each square is a slot.
#pragma once

#include "centroids.h"
#include "ranking.h"

namespace cvlearnedkp::cuda {

struct PeakLevel {
  ScoreMap map;
  int64_t first_slot, first_place;  // Places count pixels through all levels.
};

struct ScoresAround {
  ScoreMap map;
  int x, y;

  CVLEARNEDKP_INLINE float operator()(int dx, int dy) const { return *map.at(x + dx, y + dy); }
};

struct PeakCandidates {
  Ranking ranking;
  const PeakLevel* levels;
  int level_count;
  float threshold;
  bool scale_extrema;
  MaskedImages images;

  CVLEARNEDKP_INLINE uint64_t propose(int image, int64_t slot) const {
    int level = level_count - 1;
    while (levels[level].first_slot > slot) --level;
    const ScoreMap map = levels[level].map.of_image(image);
    const int across = divide_up(map.width, 3), square = slot - levels[level].first_slot;
    const int left = square % across * 3, top = square / across * 3;
    // Only the first of the square's highest pixels can be a peak.
    int best_x = -1, best_y = -1;
    float best = threshold;
    for (int y = larger(top, +kPeakBorder); y < smaller(top + 3, map.height - kPeakBorder); ++y) {
      for (int x = larger(left, +kPeakBorder); x < smaller(left + 3, map.width - kPeakBorder);
           ++x) {
        if (const float score = *map.at(x, y); score > best) best = score, best_x = x, best_y = y;
      }
    }
    if (best_x < 0 || !is_peak(ScoresAround{map, best_x, best_y})) return ranking.empty(image);
    for (int other = level - 1; scale_extrema && other <= level + 1; other += 2) {
      if (other < 0 || other == level_count) continue;
      if (!tops(map, best_x, best_y, levels[other].map.of_image(image)))
        return ranking.empty(image);
    }
    if (images.masks && !images.allow(image, locate(map, best_x, best_y))) {
      return ranking.empty(image);
    }
    return ranking.key(image, best,
                       levels[level].first_place + int64_t{best_y} * map.width + best_x);
  }

  CVLEARNEDKP_INLINE void write(Detections found, int image, int rank, int64_t place) const {
    int level = level_count - 1;
    while (levels[level].first_place > place) --level;
    const ScoreMap map = levels[level].map.of_image(image);
    const int64_t pixel = place - levels[level].first_place;
    const int x = pixel % map.width, y = pixel / map.width;
    found.write(image, rank, locate(map, x, y), *map.at(x, y), level);
  }

  CVLEARNEDKP_INLINE Point locate(const ScoreMap& map, int x, int y) const {
    return centroid(map, x, y, images.width, images.height);
  }
};

template <class Device>
void find_centroids(Device device, const CentroidJob& job) {
  std::vector<PeakLevel> levels;
  int64_t slots = 0, places = 0;
  for (const ScoreMap& map : job.levels) {
    levels.push_back({map, slots, places});
    slots += int64_t{divide_up(map.width, 3)} * divide_up(map.height, 3);
    places += int64_t{map.width} * map.height;
  }
  const Ranking ranking(job.found.images, slots, places);
  const PeakCandidates candidates{
      ranking,       device.upload(levels), static_cast<int>(levels.size()),
      job.threshold, job.scale_extrema,     job.images};
  keep_best(device, ranking, candidates, job.found);
}

}  // namespace cvlearnedkp::cuda
