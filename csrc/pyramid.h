// The two steps that make a level of the image pyramid. Pixel is uint8_t or float.
// Their specification is cvlearnedkp/cuda/pyramid.py.
#pragma once

#include "isa.h"
#include "plane.h"

namespace cvlearnedkp {

// Reduces through a triangle filter as wide as the reduction, and enlarges by Catmull-Rom cubics.
template <class Pixel>
void resample(Plane<const Pixel> source, Plane<float> target, int threads);

// Subtracts a blur (sigma 8), then divides by the blurred magnitude (sigma 12) plus 3 grey levels.
// Where `target` is larger than `source`, it is filled with zeros.
template <class Pixel>
void normalize_contrast(Plane<const Pixel> source, Plane<float> target, int threads);

// The blurs are computed on the means of square cells of this side.
constexpr int kBlurCell = 4;

// For each output position, `count` weights that apply from source position `first` on.
struct Filter {
  const int* first;
  const float* weights;
  int count;
};

// Each call does rows [begin, end) of its target. `scratch` holds three padded source rows.
template <Isa isa, class Pixel>
struct PyramidRows {
  static void resample(Plane<const Pixel> source, Filter down, Filter across, Plane<float> target,
                       int begin, int end, float* scratch);
  static void cell_means(Plane<const Pixel> source, Plane<float> means, int begin, int end,
                         float* scratch);
  static void blur(Plane<float> cells, const float* taps, int radius, Plane<float> blurred,
                   int begin, int end, float* scratch);
  // Writes the detail to `target`; `begin` and `end` count rows of `magnitudes`.
  static void subtract(Plane<const Pixel> source, Plane<float> blurred, Plane<float> target,
                       Plane<float> magnitudes, int begin, int end, float* scratch);
  static void divide(Plane<float> blurred, Plane<float> target, int width, int begin, int end,
                     float* scratch);
};

}  // namespace cvlearnedkp
