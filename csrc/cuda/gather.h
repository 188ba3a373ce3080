// The hypercolumn gather. A thread does one pair of channels of one sample, so that neighbouring
// threads read and write neighbouring addresses.
#pragma once

#include "hypercolumns.h"

namespace cvlearnedkp::cuda {

struct Pair {
  float real, imaginary;

  CVLEARNEDKP_INLINE Pair operator+(Pair other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
  CVLEARNEDKP_INLINE void operator+=(Pair other) { *this = *this + other; }
  CVLEARNEDKP_INLINE Pair operator*(Pair other) const {
    return {real * other.real, imaginary * other.imaginary};
  }
  CVLEARNEDKP_INLINE Pair operator*(float factor) const {
    return {real * factor, imaginary * factor};
  }
};

CVLEARNEDKP_INLINE Pair operator*(float factor, Pair pair) { return pair * factor; }

struct ReadPair {
  int channel;

  CVLEARNEDKP_INLINE Pair operator()(const float* cell) const {
    return {cell[channel], cell[channel + 1]};
  }
};

struct PlacedSample {
  Sample sample;
  float cells_per_pixel;
  Plane<float> output;  // Starts at the sample's first column.
};

// Which pair of which sample a thread does.
struct Lane {
  uint16_t sample, channel, frequency;
};

struct Gather {
  Frames frames;
  const FeatureMap* maps;
  const Zoom* zooms;
  const PlacedSample* samples;
  const Lane* lanes;
  int map_count, sample_count, lane_count;

  CVLEARNEDKP_INLINE void operator()(int64_t thread) const {
    const int64_t i = thread / lane_count;
    const Lane lane = lanes[thread - i * lane_count];
    const PlacedSample& placed = samples[lane.sample];
    const Frame frame = frames.at(i, zooms);
    float u = placed.sample.x, v = placed.sample.y;
    if (frames.offsets) {
      u += frames.offsets[2 * (i * sample_count + lane.sample)];
      v += frames.offsets[2 * (i * sample_count + lane.sample) + 1];
    }
    const int pool = placed.sample.pool;
    const Pair value = pooled_sample<false, Pair>(
        maps[frame.level * map_count + placed.sample.map].of_image(frame.image),
        span_at(frame.level_x(u, v), placed.cells_per_pixel, pool),
        span_at(frame.level_y(u, v), placed.cells_per_pixel, pool), pool, ReadPair{lane.channel});
    const float phase = lane.frequency * (frame.radians + placed.sample.spin);
    const float cosine = cosf(phase), sine = sinf(phase);
    const Pair turned =
        steered<Pair>(value, {value.imaginary, value.real}, {cosine, cosine}, {sine, -sine});
    float* target = placed.output.row(i) + lane.channel;
    target[0] = turned.real;
    target[1] = turned.imaginary;
  }
};

template <class Device>
void gather_hypercolumns(Device device, const GatherJob& job) {
  const Pattern& pattern = job.pattern;
  if (!job.frames.count) return;
  std::vector<PlacedSample> samples;
  std::vector<Lane> lanes;
  for (uint16_t s = 0; s < pattern.samples.size(); ++s) {
    const Sample& sample = pattern.samples[s];
    Plane<float> output = job.outputs[sample.input];
    output.data += pattern.column[s];
    samples.push_back({sample, pattern.cells_per_pixel[sample.map], output});
    for (uint16_t c = 0; c < pattern.channels[sample.map]; c += 2) {
      lanes.push_back({s, c, static_cast<uint16_t>(pattern.frequencies[c / 2])});
    }
  }
  const Gather gather{job.frames,
                      device.upload(job.maps),
                      device.upload(job.zooms),
                      device.upload(samples),
                      device.upload(lanes),
                      static_cast<int>(pattern.channels.size()),
                      static_cast<int>(samples.size()),
                      static_cast<int>(lanes.size())};
  device.for_each(job.frames.count * gather.lane_count, gather);
}

}  // namespace cvlearnedkp::cuda
