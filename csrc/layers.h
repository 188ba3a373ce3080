// The layers of a network whose products are of bytes, one row at a time.
// Their specification is tests/integer_reference.py.
#pragma once

#include <cstdint>

#include "isa.h"

namespace cvlearnedkp {

constexpr int kOutputGroup = 16;  // Output channels whose weights are interleaved.
constexpr int kWordBytes = 4;     // Input bytes that one product sums.
constexpr int kMostWords = 2048;  // Of one window. Its sum then fits 32 bits.
constexpr int kSignedZero = 128;  // The byte that stands for 0 where values can be negative.
constexpr int kRunWords = 4;      // That AVX2 sums in 16 bits, as word_runs.h explains.

struct alignas(64) WeightWord {
  int8_t lanes[kOutputGroup][kWordBytes];
};

// The values from which a run's sums stay within 16 bits.
struct alignas(64) RunStart {
  int16_t lanes[kOutputGroup][2];
};

// The words of a group of outputs: those of each run, and then the rest.
struct GroupRuns {
  const uint16_t* order;
  const WeightWord* weights;  // In that order.
  const RunStart* starts;
  int runs;
  int32_t correction[kOutputGroup];  // Minus the total of the starts.
};

// Each output is the sum of its products, times `scale`, plus `bias`, plus `gain` times the addend.
// As a byte it is then rounded and held to 0..255, which makes the ReLU.
struct ConvolutionRow {
  const uint8_t* source;   // The first pixel's window starts here.
  const int64_t* offsets;  // Of each word of a window.
  int words;
  int64_t step;                      // Bytes from one pixel's window to the next.
  const WeightWord* weights;         // (groups, words)
  const GroupRuns* groups;           // The same weights, for AVX2.
  const float *scale, *bias, *gain;  // Padded to whole groups.
  int outputs;
  const void* addend;  // Absent, or laid out as the target.
  void* target;
  bool addend_bytes, target_bytes;
};

// Channels come last. A vector's worth beyond any row of bytes, or any addend, must be readable.
template <Isa isa>
struct LayerRows {
  static void convolve(const ConvolutionRow& row, int pixels);
  // `scale` repeats after `period` values, a multiple of kOutputGroup.
  static void quantize(const float* source, const float* scale, int period, int64_t count,
                       uint8_t* target);
  // Means of 2x2 squares, rounded up from a half.
  static void pool(const uint8_t* top, const uint8_t* bottom, int channels, int pixels,
                   uint8_t* target);
  // A bilinear doubling of rows of `width`. `near` weighs three quarters.
  static void enlarge(const float* near, const float* far, int channels, int width, float* target);
  static void scaled_tanh(const float* source, const float* scale, int channels, int pixels,
                          float* target);
  // Gives each pixel's channels this length, and then adds `offset` to each. With an
  // offset they are centred first, so that all pixels still have one length. The target's pixels
  // are `step` floats apart.
  static void normalize(const float* source, int channels, int pixels, float length, float offset,
                        int step, float* target);
};

}  // namespace cvlearnedkp
