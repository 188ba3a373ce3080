#include "hypercolumns.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "parallel.h"
#include "require.h"
#include "workspace.h"

namespace cvlearnedkp {
namespace {

// Keypoints arrive by score. Taken by strip and then by level, neighbours share cached cells,
// and each thread gets the part of every map that it computed.
std::vector<int> spatial_order(const Frames& frames) {
  constexpr int kLevels = 8, kStrips = 256, kStripPixels = 32;
  const auto bucket = [&](int i) {
    const int strip = clamped<float>(frames.xy[2 * i + 1] / kStripPixels, 0, kStrips - 1);
    return strip * kLevels + clamped(frames.place[i], 0, kLevels - 1);
  };
  std::vector<int> buckets(frames.count), order(frames.count);
  int last = 0;
  for (int i = 0; i < frames.count; ++i) last = std::max(last, buckets[i] = bucket(i));
  std::vector<int> next(last + 2);
  for (int each : buckets) ++next[each + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (int i = 0; i < frames.count; ++i) order[next[buckets[i]]++] = i;
  return order;
}

// Calls body(keypoints, count, gather) for blocks of neighbouring keypoints.
template <class Body>
void for_blocks(const GatherJob& job, int threads, const Body& body) {
  const std::vector<int> order = spatial_order(job.frames);
  // A few keypoints still make a block for each thread, in whole tiles of a layer's rows.
  constexpr int kTileRows = 4, kLeastRows = 8;
  const int share = round_up(divide_up<int>(order.size(), std::max(threads, 1)), kTileRows);
  const int block = clamped(share, kLeastRows, kRowsPerBlock);
  with_isa([&](auto isa) {
    using Rows = HypercolumnRows<isa()>;
    parallel_for(order.size(), block, threads, [&](int64_t begin, int64_t end) {
      std::vector<float> phase(4 * job.pattern.frequencies.size());
      std::vector<RunTaps> taps(job.pattern.runs.size());
      body(&order[begin], end - begin, [&](int keypoint, const Plane<float>* outputs, int row) {
        Rows::gather(job, keypoint, outputs, row, phase.data(), taps.data());
      });
    });
  });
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
  for_blocks(job, threads, [&](const int* keypoints, int count, const auto& gather) {
    for (int n = 0; n < count; ++n) gather(keypoints[n], job.outputs.data(), keypoints[n]);
  });
}

void gather_into_head(const GatherJob& job, const IntegerNetwork& head, int threads) {
  const std::vector<int>& widths = job.pattern.widths;
  const Plane<float> results = job.outputs[0];
  const size_t values = std::accumulate(widths.begin(), widths.end(), results.columns);
  for_blocks(job, threads, [&](const int* keypoints, int count, const auto& gather) {
    thread_local Workspace workspace;
    float* free = workspace.take<float>(values * count);
    std::vector<Plane<float>> columns;
    std::vector<const float*> inputs;
    for (int width : widths) {
      columns.push_back({free, count, width});
      inputs.push_back(std::exchange(free, free + count * width));
    }
    for (int n = 0; n < count; ++n) gather(keypoints[n], columns.data(), n);
    head.run_rows(inputs, {free}, count, 1);
    for (int n = 0; n < count; ++n) {
      std::copy_n(free + n * results.columns, results.columns, results.row(keypoints[n]));
    }
  });
}

}  // namespace cvlearnedkp
