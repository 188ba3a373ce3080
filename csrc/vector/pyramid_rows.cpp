#include "pyramid.h"
#include "simd.h"

namespace cvlearnedkp {
namespace {

constexpr float kContrastFloor = 3;  // Grey levels. It keeps noise in flat regions small.

// sums[x] is the weighted sum of column x over `count` rows from `first` on, edges repeated.
template <class Pixel>
void blend_rows(Plane<Pixel> source, int first, const float* weights, int count,
                float* __restrict sums) {
  for (int x = 0; x < source.columns; ++x) sums[x] = 0;
  for (int k = 0; k < count; ++k) {
    const Pixel* row = source.row(clamped(first + k, 0, source.rows - 1));
    const float weight = weights[k];
    for (int x = 0; x < source.columns; ++x) sums[x] += weight * row[x];
  }
}

// Turns the column sums of `height` rows into the means of their cells.
void sums_to_means(const float* sums, int width, int height, float* __restrict means) {
  const int whole = width / kBlurCell, rest = width % kBlurCell;
  const float share = 1.0f / (kBlurCell * height);
  for (int x = 0; x < whole; ++x) {
    const float* cell = sums + kBlurCell * x;
    means[x] = (cell[0] + cell[1] + cell[2] + cell[3]) * share;
  }
  float tail = 0;
  for (int x = width - rest; x < width; ++x) tail += sums[x];
  if (rest) means[whole] = tail / (rest * height);
}

// Row y of `cells` enlarged bilinearly to pixels, held in `scratch`.
const float* enlarged_row(Plane<float> cells, int y, float* scratch) {
  const int above = (y + kBlurCell / 2) / kBlurCell - 1, count = cells.columns;
  const float down = (y + 0.5f) / kBlurCell - 0.5f - above;
  const float* top = cells.row(larger(above, 0));
  const float* bottom = cells.row(smaller(above + 1, cells.rows - 1));
  float* __restrict line = scratch + 1;
  float* __restrict pixels = scratch + count + 2;
  for (int x = 0; x < count; ++x) line[x] = top[x] + down * (bottom[x] - top[x]);
  line[-1] = line[0];
  line[count] = line[count - 1];
  for (int x = 0; x < count; ++x) {
    const float left = line[x - 1] - line[x], right = line[x + 1] - line[x];
    pixels[4 * x] = line[x] + 0.375f * left;
    pixels[4 * x + 1] = line[x] + 0.125f * left;
    pixels[4 * x + 2] = line[x] + 0.125f * right;
    pixels[4 * x + 3] = line[x] + 0.375f * right;
  }
  return pixels;
}

// A `known_count` above zero lets the compiler unroll the usual case.
template <int known_count>
void filter_row(const float* source, Filter filter, float* __restrict target, int width) {
  const int count = known_count ? known_count : filter.count;
  for (int x = 0; x < width; ++x) {
    const float* pixels = source + filter.first[x];
    const float* weights = filter.weights + static_cast<int64_t>(x) * count;
    float sum = 0;
    for (int k = 0; k < count; ++k) sum += weights[k] * pixels[k];
    target[x] = sum;
  }
}

}  // namespace

template <Isa isa, class Pixel>
void PyramidRows<isa, Pixel>::resample(Plane<const Pixel> source, Filter down, Filter across,
                                       Plane<float> target, int begin, int end, float* scratch) {
  const auto filter = across.count == 4 ? filter_row<4> : filter_row<0>;
  for (int y = begin; y < end; ++y) {
    const float* weights = down.weights + static_cast<int64_t>(y) * down.count;
    blend_rows(source, down.first[y], weights, down.count, scratch);
    filter(scratch, across, target.row(y), target.columns);
  }
}

template <Isa isa, class Pixel>
void PyramidRows<isa, Pixel>::cell_means(Plane<const Pixel> source, Plane<float> means, int begin,
                                         int end, float* scratch) {
  constexpr float kOnes[kBlurCell] = {1, 1, 1, 1};
  for (int y = begin; y < end; ++y) {
    const int height = smaller(kBlurCell, source.rows - kBlurCell * y);
    blend_rows(source, kBlurCell * y, kOnes, height, scratch);
    sums_to_means(scratch, source.columns, height, means.row(y));
  }
}

template <Isa isa, class Pixel>
void PyramidRows<isa, Pixel>::blur(Plane<float> cells, const float* taps, int radius,
                                   Plane<float> blurred, int begin, int end, float* scratch) {
  const int width = cells.columns;
  float* line = scratch + radius;
  for (int y = begin; y < end; ++y) {
    blend_rows(cells, y - radius, taps, 2 * radius + 1, line);
    for (int k = 1; k <= radius; ++k) {
      line[-k] = line[0];
      line[width - 1 + k] = line[width - 1];
    }
    float* __restrict row = blurred.row(y);
    for (int x = 0; x < width; ++x) row[x] = taps[radius] * line[x];
    for (int k = 1; k <= radius; ++k) {
      const float tap = taps[radius + k];
      for (int x = 0; x < width; ++x) row[x] += tap * (line[x - k] + line[x + k]);
    }
  }
}

template <Isa isa, class Pixel>
void PyramidRows<isa, Pixel>::subtract(Plane<const Pixel> source, Plane<float> blurred,
                                       Plane<float> target, Plane<float> magnitudes, int begin,
                                       int end, float* scratch) {
  const int width = source.columns;
  float* __restrict sums = scratch;
  for (int cell = begin; cell < end; ++cell) {
    const int first = kBlurCell * cell, height = smaller(kBlurCell, source.rows - first);
    for (int x = 0; x < width; ++x) sums[x] = 0;
    for (int y = first; y < first + height; ++y) {
      const float* mean = enlarged_row(blurred, y, scratch + width);
      const Pixel* grey = source.row(y);
      float* __restrict detail = target.row(y);
      for (int x = 0; x < width; ++x) {
        detail[x] = grey[x] - mean[x];
        sums[x] += __builtin_fabsf(detail[x]);
      }
    }
    sums_to_means(sums, width, height, magnitudes.row(cell));
  }
}

template <Isa isa, class Pixel>
void PyramidRows<isa, Pixel>::divide(Plane<float> blurred, Plane<float> target, int width,
                                     int begin, int end, float* scratch) {
  for (int y = begin; y < end; ++y) {
    const float* contrast = enlarged_row(blurred, y, scratch);
    float* __restrict row = target.row(y);
    for (int x = 0; x < width; ++x) row[x] /= contrast[x] + kContrastFloor;
    for (int x = width; x < target.columns; ++x) row[x] = 0;
  }
}

template struct PyramidRows<kCompiledIsa, uint8_t>;
template struct PyramidRows<kCompiledIsa, float>;

}  // namespace cvlearnedkp
