#include "layers.h"
#include "simd.h"
#include "window_sums.h"

namespace cvlearnedkp {
namespace {

// The tile of output vectors and pixels whose sums fill the registers.
constexpr int kMostVectors = kCompiledIsa == Isa::kAvx512 ? 4 : 2;
template <int vectors>
constexpr int kTilePixels = kCompiledIsa != Isa::kAvx512 ? 4
                            : vectors == 4               ? 6
                                                         : 8;

CVLEARNEDKP_INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }

CVLEARNEDKP_INLINE Floats load_bytes(const uint8_t* source) {
#if defined(__AVX512F__)
  return to_floats(Ints(_mm512_maskz_cvtepu8_epi32(0xFFFF, load<__m128i>(source))));
#elif defined(__AVX2__)
  return to_floats(Ints(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<int64_t>(source)))));
#else
  return to_floats(Ints{source[0], source[1], source[2], source[3]});
#endif
}

struct Tile {
  const ConvolutionRow& row;
  const TileWords& words;
  int x, first;  // The first pixel and output channel.

  template <int vectors, int pixels>
  __attribute__((noinline, flatten)) void compute() const {
    Ints sums[pixels][vectors];
    Windows<vectors, pixels>(row, words, x).sum(sums);
    CVLEARNEDKP_UNROLL
    for (int v = 0; v < vectors; ++v) {
      Floats results[pixels];
      const int channel = first + v * kLanes;
      const Floats scale = load(row.scale + channel), bias = load(row.bias + channel);
      CVLEARNEDKP_UNROLL
      for (int p = 0; p < pixels; ++p) results[p] = to_floats(sums[p][v]) * scale + bias;
      write(results, channel);
    }
  }

  template <int pixels>
  CVLEARNEDKP_INLINE void write(Floats (&results)[pixels], int channel) const {
    const int64_t outputs = row.outputs, start = x * outputs + channel;
    const auto each = [&](auto body) __attribute__((always_inline)) {
      CVLEARNEDKP_UNROLL
      for (int p = 0; p < pixels; ++p) body(results[p], start + p * outputs);
    };
    if (const void* addend = row.addend) {
      const Floats gain = load(row.gain + channel);
      const auto* bytes = static_cast<const uint8_t*>(addend);
      const auto* floats = static_cast<const float*>(addend);
      if (row.addend_bytes) {
        each([&](Floats& value, int64_t at) { value += gain * load_bytes(bytes + at); });
      } else {
        each([&](Floats& value, int64_t at) { value += gain * load(floats + at); });
      }
    }
    auto* bytes = static_cast<uint8_t*>(row.target);
    auto* floats = static_cast<float*>(row.target);
    if (row.target_bytes) {
      each([&](Floats value, int64_t at) { store_bytes(bytes + at, value); });
    } else if (channel + kLanes <= outputs) {
      each([&](Floats value, int64_t at) { store(floats + at, value); });
    } else {
      each([&](Floats value, int64_t at) { store_first(floats + at, value, outputs - channel); });
    }
  }
};

template <int vectors, int pixels = kTilePixels<vectors>>
void convolve_channels(const ConvolutionRow& row, const TileWords& words, int first, int count) {
  if constexpr (pixels > 1) {
    if (count < pixels)
      return convolve_channels<vectors, (pixels > 4 ? 4 : 1)>(row, words, first, count);
  }
  // The last tile overlaps the one before it.
  for (int x = 0; x < count; x += pixels) {
    Tile{row, words, smaller(x, count - pixels), first}.compute<vectors, pixels>();
  }
}

template <int vectors = kMostVectors>
void convolve_from(const ConvolutionRow& row, int first, int count) {
  for (; first + (vectors - 1) * kLanes < row.outputs; first += vectors * kLanes) {
    convolve_channels<vectors>(row, TileWords(row, first), first, count);
  }
  if constexpr (vectors > 1) convolve_from<vectors - 1>(row, first, count);
}

}  // namespace

template <Isa isa>
void LayerRows<isa>::convolve(const ConvolutionRow& row, int pixels) {
  convolve_from(row, 0, pixels);
}

template <Isa isa>
void LayerRows<isa>::quantize(const float* source, const float* scale, int period, int64_t count,
                              uint8_t* target) {
  constexpr float kZero = kSignedZero;
  int64_t i = 0;
  int phase = 0;
  for (; i + kLanes <= count; i += kLanes, phase = phase + kLanes < period ? phase + kLanes : 0) {
    store_bytes(target + i, load(source + i) * load(scale + phase) + kZero);
  }
  if (i == count) return;
  Floats rest{};
  uint8_t bytes[kLanes];
  __builtin_memcpy(&rest, source + i, (count - i) * sizeof(float));
  store_bytes(bytes, rest * load(scale + phase) + kZero);
  __builtin_memcpy(target + i, bytes, count - i);
}

template <Isa isa>
void LayerRows<isa>::pool(const uint8_t* top, const uint8_t* bottom, int channels, int pixels,
                          uint8_t* target) {
  using Pairs = uint16_t __attribute__((vector_size(kOutputGroup)));
  for (int x = 0; x < pixels;
       ++x, top += 2 * channels, bottom += 2 * channels, target += channels) {
    for (int c = 0; c < channels; c += kOutputGroup) {
      Pairs low = Pairs{} + 2, high = low;
      const uint8_t* corners[] = {top, top + channels, bottom, bottom + channels};
      CVLEARNEDKP_UNROLL
      for (const uint8_t* corner : corners) {
        low += load<Pairs>(corner + c) & 255;
        high += load<Pairs>(corner + c) >> 8;
      }
      store(target + c, low >> 2 | high >> 2 << 8);
    }
  }
}

template <Isa isa>
void LayerRows<isa>::enlarge(const float* near, const float* far, int channels, int width,
                             float* target) {
  for (int c = 0; c < channels; c += kLanes) {
    const auto column = [&](int x) {
      const int64_t at = int64_t{clamped(x, 0, width - 1)} * channels + c;
      return 0.75f * load(near + at) + 0.25f * load(far + at);
    };
    Floats left = column(0), middle = left;
    for (int x = 0; x < 2 * width; x += 2) {
      const Floats right = column(x / 2 + 1);
      store(target + int64_t{x} * channels + c, 0.75f * middle + 0.25f * left);
      store(target + (int64_t{x} + 1) * channels + c, 0.75f * middle + 0.25f * right);
      left = middle, middle = right;
    }
  }
}

template <Isa isa>
void LayerRows<isa>::scaled_tanh(const float* source, const float* scale, int channels, int pixels,
                                 float* target) {
  for (int p = 0; p < pixels; ++p, source += channels, target += channels) {
    for (int c = 0; c < channels; c += kLanes) {
      // Lambert's continued fraction, which is within 1e-4 up to where it reaches 1.
      const Floats x = clamped(load(source + c), Floats{} - 4.97f, Floats{} + 4.97f), s = x * x;
      const Floats tanh =
          x * (135135 + s * (17325 + s * (378 + s))) / (135135 + s * (62370 + s * (3150 + s * 28)));
      store_first(target + c, tanh * load(scale + c), smaller(kLanes, channels - c));
    }
  }
}

template <Isa isa>
void LayerRows<isa>::normalize(const float* source, int channels, int pixels, float length,
                               float offset, int step, float* target) {
  for (int p = 0; p < pixels; ++p, source += channels, target += step) {
    Floats sums{}, squares{};
    for (int c = 0; c < channels && offset != 0; c += kLanes) sums += load(source + c);
    const float mean = sum_of_lanes(sums) / channels;
    const auto centred = [&](int c) { return load(source + c) - mean; };
    for (int c = 0; c < channels; c += kLanes) squares += centred(c) * centred(c);
    const float factor = length / (__builtin_sqrtf(sum_of_lanes(squares)) + 1e-12f);
    for (int c = 0; c < channels; c += kLanes) store(target + c, centred(c) * factor + offset);
  }
}

template struct LayerRows<kCompiledIsa>;

}  // namespace cvlearnedkp
