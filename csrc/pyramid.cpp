#include "pyramid.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

#include "parallel.h"

namespace cvlearnedkp {
namespace {

// Less work than this is done sooner than another thread wakes.
constexpr int kPixelsPerPiece = 48 << 10;

void normalize_sum(float* weights, int count) {
  const float sum = std::accumulate(weights, weights + count, 0.0f);
  for (int i = 0; i < count; ++i) weights[i] /= sum;
}

double catmull_rom(double gap) {
  if (gap < 1) return (1.5 * gap - 2.5) * gap * gap + 1;
  return gap < 2 ? ((-0.5 * gap + 2.5) * gap - 4) * gap + 2 : 0;
}

class AxisFilter {
 public:
  AxisFilter(int source, int target) : first_(target) {
    const bool enlarges = target > source;
    const double spacing = static_cast<double>(source) / target, reach = enlarges ? 2 : spacing;
    count_ = std::min<int>(source, std::ceil(2 * reach));
    weights_.resize(static_cast<size_t>(target) * count_);
    for (int i = 0; i < target; ++i) {
      const double centre = (i + 0.5) * spacing - 0.5;
      first_[i] = clamped<int>(std::floor(centre - reach) + 1, 0, source - count_);
      float* weights = &weights_[static_cast<size_t>(i) * count_];
      for (int k = 0; k < count_; ++k) {
        const double gap = std::abs(first_[i] + k - centre);
        weights[k] = enlarges ? catmull_rom(gap) : std::max(0.0, reach - gap);
      }
      normalize_sum(weights, count_);
    }
  }

  Filter view() const { return {first_.data(), weights_.data(), count_}; }

 private:
  std::vector<int> first_;
  std::vector<float> weights_;
  int count_;
};

std::vector<float> gaussian_over_cells(float sigma) {
  const int radius = std::lround(2.5f * sigma / kBlurCell);
  std::vector<float> taps;
  for (int i = -radius; i <= radius; ++i) {
    taps.push_back(std::exp(-0.5f * std::pow(i * kBlurCell / sigma, 2.0f)));
  }
  normalize_sum(taps.data(), taps.size());
  return taps;
}

// Calls body(begin, end, scratch) over `rows`, each of which stands for `pixels` of work.
template <class Body>
void for_rows(int rows, int pixels, int width, int threads, const Body& body) {
  parallel_for(rows, divide_up(kPixelsPerPiece, pixels), threads, [&](int begin, int end) {
    const std::unique_ptr<float[]> scratch(new float[3 * (width + 32)]);
    body(begin, end, scratch.get());
  });
}

}  // namespace

template <class Pixel>
void resample(Plane<const Pixel> source, Plane<float> target, int threads) {
  const AxisFilter down(source.rows, target.rows), across(source.columns, target.columns);
  const int width = source.columns;
  with_isa([&](auto isa) {
    for_rows(target.rows, 2 * width, width, threads, [&](int begin, int end, float* scratch) {
      PyramidRows<isa(), Pixel>::resample(source, down.view(), across.view(), target, begin, end,
                                          scratch);
    });
  });
}

template <class Pixel>
void normalize_contrast(Plane<const Pixel> source, Plane<float> target, int threads) {
  const int width = source.columns;
  const int rows = divide_up(source.rows, kBlurCell), columns = divide_up(width, kBlurCell);
  const size_t count = static_cast<size_t>(rows) * columns;
  const std::unique_ptr<float[]> storage(new float[2 * count]);
  const Plane<float> cells{&storage[0], rows, columns}, blurred{&storage[count], rows, columns};

  with_isa([&](auto isa) {
    using Rows = PyramidRows<isa(), Pixel>;
    const auto blur_cells = [&](float sigma) {
      const auto taps = gaussian_over_cells(sigma);
      for_rows(rows, width, width, threads, [&](int begin, int end, float* scratch) {
        Rows::blur(cells, taps.data(), taps.size() / 2, blurred, begin, end, scratch);
      });
    };
    for_rows(rows, width, width, threads, [&](int begin, int end, float* scratch) {
      Rows::cell_means(source, cells, begin, end, scratch);
    });
    blur_cells(8);
    for_rows(rows, kBlurCell * width, width, threads, [&](int begin, int end, float* scratch) {
      Rows::subtract(source, blurred, target, cells, begin, end, scratch);
    });
    blur_cells(12);
    for_rows(source.rows, width, width, threads, [&](int begin, int end, float* scratch) {
      Rows::divide(blurred, target, width, begin, end, scratch);
    });
  });
  std::fill(target.row(source.rows), target.row(target.rows), 0.0f);
}

template void resample(Plane<const uint8_t>, Plane<float>, int);
template void resample(Plane<const float>, Plane<float>, int);
template void normalize_contrast(Plane<const uint8_t>, Plane<float>, int);
template void normalize_contrast(Plane<const float>, Plane<float>, int);

}  // namespace cvlearnedkp
