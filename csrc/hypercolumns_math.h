// The arithmetic of one sample of a hypercolumn. Its specification is training/reference.py.
#pragma once

#include <cmath>
#include <cstdint>

#include "host_device.h"

namespace cvlearnedkp {

// Channels come last. They are pairs (real, imaginary), and their count is a multiple of 8.
struct FeatureMap {
  const float* data;
  int rows, columns, channels;

  CVLEARNEDKP_INLINE FeatureMap of_image(int64_t image) const {
    return {data + image * rows * columns * channels, rows, columns, channels};
  }
};

// A level's size over that of the first level.
struct Zoom {
  float x, y;
};

// One keypoint on its level.
struct Frame {
  int image, level;
  float x, y, scale;
  float radians, cosine, sine;

  // The level's coordinates of a point in the keypoint's frame.
  CVLEARNEDKP_INLINE float level_x(float u, float v) const {
    return x + scale * (cosine * u - sine * v);
  }
  CVLEARNEDKP_INLINE float level_y(float u, float v) const {
    return y + scale * (sine * u + cosine * v);
  }
};

struct Frames {
  int64_t count;
  int images, levels;
  const int32_t* place;  // image * levels + level. One out of range is taken as the nearest.
  const float* xy;       // In pixels of the first level.
  const float* degrees;  // From +x toward +y.
  const float* scale;    // Enlarges the pattern.
  const float* offsets;  // Absent, or (count, samples, 2), added to each sample's x and y.

  CVLEARNEDKP_INLINE Frame at(int64_t i, const Zoom* zooms) const {
    const int safe = clamped(place[i], 0, images * levels - 1), level = safe % levels;
    const float radians = degrees[i] * static_cast<float>(M_PI / 180);
    return {safe / levels,
            level,
            (xy[2 * i] + 0.5f) * zooms[level].x - 0.5f,
            (xy[2 * i + 1] + 0.5f) * zooms[level].y - 0.5f,
            scale[i],
            radians,
            cosf(radians),
            sinf(radians)};
  }
};

// Where a map is read along one axis: `pool` + 1 cells from `first` on. Averaging `pool` cells and
// then interpolating weighs the first by 1 - fraction, the last by fraction and the others by 1.
struct Span {
  int first;
  float fraction;
};

// `pixel` is a coordinate in the level. Any value, NaN included, gives a span that is safe to use.
CVLEARNEDKP_INLINE Span span_at(float pixel, float cells_per_pixel, int pool) {
  constexpr float kFar = 1 << 24;
  const float cell = clamped((pixel + 0.5f) * cells_per_pixel - 0.5f, -kFar, kFar);
  const int truncated = cell;
  const int below = truncated - (cell < truncated);
  return {below - pool / 2, cell - below};
}

CVLEARNEDKP_INLINE bool span_inside(Span span, int pool, int size) {
  return (span.first >= 0) & (span.first + pool < size);
}

// The weight of cell `first` + step, which is zero beyond the `size` cells of the map.
template <bool inside>
CVLEARNEDKP_INLINE float span_weight(Span span, int step, int pool, int size) {
  const float weight = step == 0 ? 1 - span.fraction : step == pool ? span.fraction : 1;
  return inside || static_cast<unsigned>(span.first + step) < static_cast<unsigned>(size) ? weight
                                                                                          : 0;
}

// The pooled, interpolated value of a map. read(address) gives one channel or several.
// `inside` promises that both spans are, which spares the checks.
template <bool inside, class Value, class Read>
CVLEARNEDKP_INLINE Value pooled_sample(const FeatureMap& map, Span across, Span down, int pool,
                                       const Read& read) {
  Value sum{};
  CVLEARNEDKP_UNROLL
  for (int j = 0; j <= pool; ++j) {
    const int64_t y = inside ? down.first + j : clamped(down.first + j, 0, map.rows - 1);
    const float* row = map.data + y * map.columns * map.channels;
    Value line{};
    CVLEARNEDKP_UNROLL
    for (int i = 0; i <= pool; ++i) {
      const int64_t x = inside ? across.first + i : clamped(across.first + i, 0, map.columns - 1);
      line += span_weight<inside>(across, i, pool, map.columns) * read(row + x * map.channels);
    }
    sum += span_weight<inside>(down, j, pool, map.rows) * line;
  }
  return sum * (1.0f / (pool * pool));
}

// Turns pairs back by an angle: `partner` holds each value's twin, and `sine` is negated for the
// imaginary ones.
template <class Value>
CVLEARNEDKP_INLINE Value steered(Value value, Value partner, Value cosine, Value sine) {
  return value * cosine + partner * sine;
}

}  // namespace cvlearnedkp
