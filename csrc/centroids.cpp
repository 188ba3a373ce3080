#include "centroids.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <tuple>

#include "parallel.h"
#include "workspace.h"

namespace cvlearnedkp {
namespace {

constexpr int kBandRows = 64;
constexpr size_t kSurplus = 3;  // Peaks are thinned when there are this many times too many.

struct Band {
  int level, begin, end;
};

struct Keypoint {
  Point point;
  float score;
  int level;
};

struct Better {
  bool operator()(const Peak& a, const Peak& b) const {
    return std::tie(b.score, a.level, a.y, a.x) < std::tie(a.score, b.level, b.y, b.x);
  }
};

// In any order. It holds at least the best `wanted` peaks above `threshold`.
std::vector<Peak> find_peaks(const std::vector<ScoreMap>& levels, float threshold, size_t wanted,
                             int threads) {
  std::vector<Band> bands;
  for (int level = 0; level < static_cast<int>(levels.size()); ++level) {
    const int end = levels[level].height - kPeakBorder;
    for (int y = kPeakBorder; y < end; y += kBandRows) {
      bands.push_back({level, y, std::min(y + kBandRows, end)});
    }
  }
  // From the top down, so that each thread reads the rows that it computed.
  const auto depth = [&](const Band& band) {
    return 1.0f * band.begin / levels[band.level].height;
  };
  std::sort(bands.begin(), bands.end(), [&](auto& a, auto& b) { return depth(a) < depth(b); });

  std::vector<Peak> peaks;
  std::mutex mutex;
  std::atomic<float> bar{
      threshold};  // It rises as better peaks are found, which spares most checks.
  with_isa([&](auto isa) {
    using Rows = PeakRows<isa()>;
    parallel_for(bands.size(), 1, threads, [&](int64_t index, int64_t) {
      const Band& band = bands[index];
      const ScoreMap& map = levels[band.level];
      thread_local Workspace for_rows, for_peaks;
      const size_t floats = Rows::kScratchRows * (map.width + Rows::kPadding);
      float* scratch = for_rows.take<float>(floats);
      std::fill_n(scratch, floats, 0);
      // No two peaks share a 3x3 square.
      Peak* found =
          for_peaks.take<Peak>(divide_up(band.end - band.begin, 3) * divide_up(map.width, 3));
      const int count = Rows::scan(map, band.level, bar, band.begin, band.end, scratch, found);
      const std::lock_guard<std::mutex> lock(mutex);
      peaks.insert(peaks.end(), found, found + count);
      for_rows.trim(), for_peaks.trim();
      if (peaks.size() / kSurplus <= wanted) return;
      std::nth_element(peaks.begin(), peaks.begin() + wanted, peaks.end(), Better());
      bar = std::nextafter(peaks[wanted].score, -INFINITY);
      peaks.resize(wanted);
    });
  });
  return peaks;
}

void keep_scale_extrema(const std::vector<ScoreMap>& levels, std::vector<Peak>& peaks) {
  const auto topped = [&](const Peak& peak) {
    const ScoreMap* own = &levels[peak.level];
    return (own != &levels.front() && !tops(*own, peak.x, peak.y, own[-1])) ||
           (own != &levels.back() && !tops(*own, peak.x, peak.y, own[1]));
  };
  peaks.erase(std::remove_if(peaks.begin(), peaks.end(), topped), peaks.end());
}

std::vector<Keypoint> best_centroids(const CentroidJob& job, int image, int threads) {
  std::vector<ScoreMap> levels;
  for (const ScoreMap& level : job.levels) levels.push_back(level.of_image(image));
  const MaskedImages& images = job.images;
  const size_t wanted = images.masks || job.scale_extrema ? SIZE_MAX : job.found.capacity;
  std::vector<Peak> peaks = find_peaks(levels, job.threshold, wanted, threads);
  if (job.scale_extrema) keep_scale_extrema(levels, peaks);
  const int64_t total = peaks.size(), budget = std::min<int64_t>(job.found.capacity, total);

  // A centroid costs more than a peak, so take the best in growing batches until the mask has
  // passed enough. Without a mask, the first batch is the answer.
  std::vector<Keypoint> kept, batch;
  for (int64_t done = 0; done < total && static_cast<int64_t>(kept.size()) < budget;) {
    batch.resize(std::min(std::max(budget, done), total - done));
    const auto first = peaks.begin() + done, last = first + batch.size();
    std::nth_element(first, last, peaks.end(), Better());
    std::sort(first, last, Better());
    parallel_for(batch.size(), 256, threads, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const Peak& peak = first[i];
        batch[i] = {centroid(levels[peak.level], peak.x, peak.y, images.width, images.height),
                    peak.score, peak.level};
      }
    });
    std::copy_if(batch.begin(), batch.end(), std::back_inserter(kept),
                 [&](const Keypoint& keypoint) { return images.allow(image, keypoint.point); });
    done += batch.size();
  }
  kept.resize(std::min<int64_t>(kept.size(), budget));
  return kept;
}

}  // namespace

void find_centroids(const CentroidJob& job, int threads) {
  for (int image = 0; image < job.found.images; ++image) {
    int rank = 0;
    for (const Keypoint& best : best_centroids(job, image, threads)) {
      job.found.write(image, rank++, best.point, best.score, best.level);
    }
    job.found.counts[image] = rank;
  }
}

}  // namespace cvlearnedkp
