#include "hypercolumns.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <tuple>

#include "parallel.h"

namespace cvlearnedkp {
namespace {

void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

// Keypoints arrive by score. Taken by level and then by strip, neighbours share cached cells.
std::vector<int> spatial_order(const Frames& frames) {
  constexpr int kLevels = 8, kStrips = 256, kStripPixels = 16;
  const auto bucket = [&](int i) {
    const int strip = clamped<float>(frames.xy[2 * i + 1] / kStripPixels, 0, kStrips - 1);
    return clamped(frames.place[i], 0, kLevels - 1) * kStrips + strip;
  };
  std::vector<int> buckets(frames.count), next(kLevels * kStrips + 1), order(frames.count);
  for (int i = 0; i < frames.count; ++i) ++next[(buckets[i] = bucket(i)) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (int i = 0; i < frames.count; ++i) order[next[buckets[i]]++] = i;
  return order;
}

}  // namespace

Pattern::Pattern(std::vector<Sample> samples_, const std::vector<int>& strides,
                 std::vector<int> channels_, std::vector<int> frequencies_)
    : samples(std::move(samples_)),
      channels(std::move(channels_)),
      frequencies(std::move(frequencies_)) {
  const int maps = strides.size(), widest = 2 * frequencies.size();
  require(channels.size() == strides.size(), "each map needs a stride and a channel count");
  require(samples.size() <= 4096 && widest <= 8192, "the pattern is too large");
  for (int map = 0; map < maps; ++map) {
    require(strides[map] > 0, "strides must be positive");
    cells_per_pixel.push_back(1.0f / strides[map]);
    require(channels[map] > 0 && channels[map] % kChannelStep == 0 && channels[map] <= widest,
            "channels must be a multiple of 8, with a frequency for each pair");
  }
  for (int frequency : frequencies) {
    require(frequency >= 0 && frequency <= kMaxFrequency, "frequencies must be from 0 to 8");
  }
  for (const Sample& sample : samples) {
    require(sample.map >= 0 && sample.map < maps, "a sample names a map that does not exist");
    require(sample.pool > 0 && sample.pool < 64 && sample.pool % 2, "pool must be odd, below 64");
    require(sample.input >= 0 && sample.input < 64, "a sample's input must be from 0 to 63");
    widths.resize(std::max<int>(widths.size(), sample.input + 1));
    column.push_back(widths[sample.input]);
    widths[sample.input] += channels[sample.map];
    const auto kind = [](const Sample& s) { return std::tie(s.map, s.pool, s.input); };
    if (runs.empty() || runs.back().count == Run::kLength ||
        kind(sample) != kind(samples[runs.back().first])) {
      runs.push_back({static_cast<int>(column.size()) - 1, 0, {}, {}});
    }
    runs.back().x[runs.back().count] = sample.x;
    runs.back().y[runs.back().count++] = sample.y;
    for (int c = 0; c < widest; ++c) spins.push_back(std::cos(frequencies[c / 2] * sample.spin));
    for (int c = 0; c < widest; ++c) {
      spins.push_back(std::sin(frequencies[c / 2] * sample.spin) * (c % 2 ? -1 : 1));
    }
  }
}

void gather_hypercolumns(const GatherJob& job, int threads) {
  const std::vector<int> order = spatial_order(job.frames);
  with_isa([&](auto isa) {
    parallel_for(order.size(), 64, threads, [&](int64_t begin, int64_t end) {
      std::vector<float> phase(4 * job.pattern.frequencies.size());
      std::vector<RunTaps> taps(job.pattern.runs.size());
      HypercolumnRows<isa()>::gather(job, &order[begin], end - begin, phase.data(), taps.data());
    });
  });
}

}  // namespace cvlearnedkp
