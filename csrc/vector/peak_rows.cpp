#include "centroids.h"
#include "simd.h"

namespace cvlearnedkp {

template <Isa isa>
int PeakRows<isa>::scan(const ScoreMap& map, int level, float threshold, int begin, int end,
                        float* scratch, Peak* peaks) {
  // Two rings of the latest rows: the scores as plain rows, and their maxima over five columns.
  constexpr int kRing = kScratchRows / 2;
  const int pitch = map.width + kPadding, last = map.width - kPeakBorder;
  const auto scores = [&](int y) { return scratch + y % kRing * pitch; };
  const auto maxima = [&](int y) { return scratch + (kRing + y % kRing) * pitch; };
  const Floats least = Floats{} + threshold;

  int count = 0;
  for (int newest = begin - kPeakRadius; newest < end + kPeakRadius; ++newest) {
    float *row = scores(newest), *widest = maxima(newest);
    const float* cell = map.at(0, newest);
    for (int x = 0; x < map.width; x += kScoreCell, cell += kScoreCell * kScoreCell) {
      __builtin_memcpy(row + x, cell, kScoreCell * sizeof(float));
    }
    for (int x = kPeakBorder; x < last; x += kLanes) {
      Floats best = load(row + x - kPeakRadius);
      for (int dx = 1 - kPeakRadius; dx <= kPeakRadius; ++dx) {
        best = larger(best, load(row + x + dx));
      }
      store(widest + x, best);
    }

    const int y = newest - kPeakRadius;
    if (y < begin) continue;
    const float *window[2 * kPeakRadius + 1], *wide[2 * kPeakRadius + 1];
    for (int k = 0; k <= 2 * kPeakRadius; ++k) {
      window[k] = scores(y - kPeakRadius + k);
      wide[k] = maxima(y - kPeakRadius + k);
    }
    for (int start = kPeakBorder; start < last; start += 64) {
      uint64_t candidates = 0;
      for (int x = start; x < smaller(start + 64, last); x += kLanes) {
        Floats best = least;
        for (const float* line : wide) best = larger(best, load(line + x));
        candidates |= at_most_bits(best, load(window[kPeakRadius] + x)) << (x - start);
      }
      for (; candidates; candidates &= candidates - 1) {
        const int x = start + __builtin_ctzll(candidates);
        const auto near = [&](int dx, int dy) { return window[kPeakRadius + dy][x + dx]; };
        const float score = near(0, 0);
        if (x < last && score > threshold && is_peak(near)) peaks[count++] = {score, level, y, x};
      }
    }
  }
  return count;
}

template struct PeakRows<kCompiledIsa>;

}  // namespace cvlearnedkp
