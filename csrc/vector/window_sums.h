// The sums of products of a convolution, for a tile of pixels and output vectors.
#pragma once

#include "layers.h"
#include "simd.h"

#if defined(__AVX2__) && !defined(__AVX512VNNI__)
#define CVLEARNEDKP_SUMS_RUNS  // As word_runs.h explains.
#endif

namespace cvlearnedkp {
namespace {

#ifdef CVLEARNEDKP_SUMS_RUNS
using Shorts = uint16_t __attribute__((vector_size(sizeof(Ints))));

// The sum of two products must fit 16 bits, which IntegerNetwork checks of the weights.
CVLEARNEDKP_INLINE Shorts pairs_of_products(Ints values, Ints weights) {
  return Shorts(_mm256_maddubs_epi16(__m256i(values), __m256i(weights)));
}

CVLEARNEDKP_INLINE Shorts add_products(Shorts pairs, Ints values, Ints weights) {
  pairs += pairs_of_products(values, weights);
  asm("" : "+x"(pairs));
  return pairs;
}

CVLEARNEDKP_INLINE Ints widened(Shorts pairs) {
  return Ints(_mm256_madd_epi16(__m256i(pairs), _mm256_set1_epi16(1)));
}

// The words of the outputs from `first`, which starts a group, in the order that they are summed.
struct TileWords {
  TileWords(const ConvolutionRow& row, int first) : group(row.groups[first / kOutputGroup]) {
    for (int word = 0; word < row.words; ++word) offsets[word] = row.offsets[group.order[word]];
  }

  const void* weights(int vector) const { return group.weights->lanes[vector * kLanes]; }

  const GroupRuns& group;
  int64_t offsets[kMostWords];
};
#else
struct TileWords {
  TileWords(const ConvolutionRow& row, int first) : row(row), first(first), offsets(row.offsets) {}

  const void* weights(int vector) const {
    const unsigned channel = first + vector * kLanes;
    return row.weights[channel / kOutputGroup * row.words].lanes[channel % kOutputGroup];
  }

  const ConvolutionRow& row;
  int first;
  const int64_t* offsets;
};
#endif

// To each lane, the four products of its unsigned bytes in `values` and signed ones in `weights`.
CVLEARNEDKP_INLINE Ints add_products(Ints sums, Ints values, Ints weights) {
#if defined(__AVX512VNNI__)
  // With the intrinsic, GCC 12 copies every sum to another register and back.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(values), "v"(weights));
  return sums;
#elif defined(CVLEARNEDKP_SUMS_RUNS)
  sums += widened(pairs_of_products(values, weights));
  asm("" : "+x"(sums));
  return sums;
#else
  using Bits = uint32_t __attribute__((vector_size(sizeof(Ints))));
  for (int bit = 0; bit < 32; bit += 8) {
    sums += (values >> bit & 255) * (Ints(Bits(weights) << (24 - bit)) >> 24);
  }
  return sums;
#endif
}

template <int vectors, int pixels>
class Windows {
 public:
  // The windows of the pixels from `x`.
  Windows(const ConvolutionRow& row, const TileWords& words, int x)
      : words_(words), count_(row.words) {
    for (int v = 0; v < vectors; ++v) weights_[v] = static_cast<const int8_t*>(words.weights(v));
    for (int p = 0; p < pixels; ++p) {
      sources_[p] = row.source + (x + p) * row.step;
      // Or GCC works the addresses out again for each word.
      asm("" : "+r"(sources_[p]));
    }
  }

  void sum(Ints (&sums)[pixels][vectors]) const {
    int64_t word = 0;
#ifdef CVLEARNEDKP_SUMS_RUNS
    const GroupRuns& group = words_.group;
    each([&](int p, int v) { sums[p][v] = load<Ints>(group.correction + v * kLanes); });
    for (const RunStart* start = group.starts; start < group.starts + group.runs; ++start) {
      Shorts pairs[pixels][vectors];
      each([&](int p, int v) { pairs[p][v] = load<Shorts>(start->lanes[v * kLanes]); });
      CVLEARNEDKP_UNROLL
      for (int i = 0; i < kRunWords; ++i) add(word++, pairs);
      each([&](int p, int v) { sums[p][v] += widened(pairs[p][v]); });
    }
#else
    each([&](int p, int v) { sums[p][v] = Ints{}; });
#endif
    for (; word < count_; ++word) add(word, sums);
  }

 private:
  template <class Body>
  static void each(Body body) {
    CVLEARNEDKP_UNROLL
    for (int p = 0; p < pixels; ++p) {
      CVLEARNEDKP_UNROLL
      for (int v = 0; v < vectors; ++v) body(p, v);
    }
  }

  template <class Sums>
  void add(int64_t word, Sums& sums) const {
    Ints factors[vectors];
    CVLEARNEDKP_UNROLL
    for (int v = 0; v < vectors; ++v)
      factors[v] = load<Ints>(weights_[v] + word * sizeof(WeightWord));
    const int64_t offset = words_.offsets[word];
    each([&](int p, int v) {
      const Ints repeated = Ints{} + load<int32_t>(sources_[p] + offset);
      sums[p][v] = add_products(sums[p][v], repeated, factors[v]);
    });
  }

  const TileWords& words_;
  const int count_;
  const uint8_t* sources_[pixels];
  const int8_t* weights_[vectors];
};

}  // namespace
}  // namespace cvlearnedkp
