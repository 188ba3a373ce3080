#include "distances.h"

#include "simd.h"

namespace cvlearnedkp {
namespace {

// With kQueryGroup sums for each of these vectors, the registers are just full.
constexpr int kVectors = kCompiledIsa == Isa::kAvx512 ? 4 : 2;
constexpr int kStrip = kVectors * kLanes;  // Train rows whose words are interleaved.

#if defined(__AVX512VNNI__)
using Narrow = uint8_t;
CVLEARNEDKP_INLINE Ints add_products(Ints sums, Ints train, Ints query) {
  return Ints(_mm512_dpbusd_epi32(__m512i(sums), __m512i(train), __m512i(query)));
}
#elif defined(__AVX2__)
using Narrow = int16_t;
CVLEARNEDKP_INLINE Ints add_products(Ints sums, Ints train, Ints query) {
  return sums + Ints(_mm256_madd_epi16(__m256i(train), __m256i(query)));
}
#elif defined(__SSE2__)
using Narrow = int16_t;
CVLEARNEDKP_INLINE Ints add_products(Ints sums, Ints train, Ints query) {
  return sums + Ints(_mm_madd_epi16(__m128i(train), __m128i(query)));
}
#else
using Narrow = int32_t;
CVLEARNEDKP_INLINE Ints add_products(Ints sums, Ints train, Ints query) {
  return sums + train * query;
}
#endif

template <class Value>
constexpr bool kIsFloat = std::is_same_v<Value, float>;
template <class Value>
using Packed = std::conditional_t<kIsFloat<Value>, float, Narrow>;
template <class Value>
constexpr int kPerWord = 4 / sizeof(Packed<Value>);

// The multiply-add of bytes takes one side signed, so queries are packed less 128. Then
// |q - t|^2 = sum(q q) + sum(t (t - 256)) - 2 sum(t (q - 128)).
template <class Value>
int32_t pack_row(const Value* row, int width, int shift, int norm_shift, int32_t* words, int step) {
  constexpr int kCount = kPerWord<Value>, kChunk = 128;
  for (int start = 0; start < width; start += kChunk) {
    Packed<Value> values[kChunk + kCount];
    const int count = smaller(kChunk, width - start);
    for (int c = 0; c < count; ++c) values[c] = row[start + c] - shift;
    for (int c = 0; c < kCount; ++c) values[count + c] = 0;
    for (int c = 0; c < count; c += kCount, words += step) *words = load<int32_t>(values + c);
  }
  int32_t norm = 0;
  if constexpr (!kIsFloat<Value>) {
    for (int c = 0; c < width; ++c) norm += row[c] * static_cast<int16_t>(row[c] - norm_shift);
  }
  return norm;
}

}  // namespace

template <Isa isa, class Value>
int Distances<isa, Value>::words(Block block) {
  return divide_up(block.width, kPerWord<Value>);
}

template <Isa isa, class Value>
void Distances<isa, Value>::pack_train(Plane<const Value> train, Block block, int begin, int end,
                                       int32_t* packed, int32_t* norms) {
  for (int64_t i = begin; i < end; ++i) {
    const Value* row = train.row(smaller<int64_t>(i, train.rows - 1)) + block.begin;
    int32_t* first = packed + (i - i % kStrip) * words(block) + i % kStrip;
    norms[i] = pack_row(row, block.width, 0, 256, first, kStrip);
  }
}

template <Isa isa, class Value>
void Distances<isa, Value>::pack_queries(Plane<const Value> queries, Block block, int begin,
                                         int end, int32_t* packed, int32_t* norms) {
  for (int i = begin; i < end; ++i, packed += words(block)) {
    const Value* row = queries.row(smaller(i, queries.rows - 1)) + block.begin;
    *norms++ = pack_row(row, block.width, kIsFloat<Value> ? 0 : 128, 0, packed, 1);
  }
}

template <Isa isa, class Value>
void Distances<isa, Value>::tile(const int32_t* queries, const int32_t* query_norms,
                                 const int32_t* train, const int32_t* train_norms, int words,
                                 int count, float* squared) {
  using Sums = std::conditional_t<kIsFloat<Value>, Floats, Ints>;
  for (int start = 0; start < count; start += kStrip) {
    Sums sums[kQueryGroup][kVectors] = {};
    for (int word = 0; word < words; ++word, train += kStrip) {
#pragma GCC unroll 8
      for (int q = 0; q < kQueryGroup; ++q) {
        const Ints query = Ints{} + queries[q * words + word];
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          if constexpr (kIsFloat<Value>) {
            // Differences, because norms less products lose the small distances to rounding.
            const Floats difference = load(train + v * kLanes) - Floats(query);
            sums[q][v] += difference * difference;
          } else {
            sums[q][v] = add_products(sums[q][v], load<Ints>(train + v * kLanes), query);
          }
        }
      }
    }
#pragma GCC unroll 8
    for (int q = 0; q < kQueryGroup; ++q) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const int column = start + v * kLanes;
        if constexpr (!kIsFloat<Value>) {
          sums[q][v] = load<Ints>(train_norms + column) + query_norms[q] - 2 * sums[q][v];
        }
        store(squared + q * count + column, __builtin_convertvector(sums[q][v], Floats));
      }
    }
  }
}

template <Isa isa, class Value>
float Distances<isa, Value>::between(const Value* a, const Value* b, int width) {
  std::conditional_t<kIsFloat<Value>, float, int32_t> sum = 0;
  int c = 0;
  if constexpr (kIsFloat<Value>) {
    Floats sums = {};
    for (; c + kLanes <= width; c += kLanes) {
      const Floats difference = load(a + c) - load(b + c);
      sums += difference * difference;
    }
    for (int lane = 0; lane < kLanes; ++lane) sum += sums[lane];
  }
  for (; c < width; ++c) {
    const std::conditional_t<kIsFloat<Value>, float, int16_t> difference = a[c] - b[c];
    sum += difference * difference;
  }
  return sum;
}

template struct Distances<kCompiledIsa, float>;
template struct Distances<kCompiledIsa, uint8_t>;

}  // namespace cvlearnedkp
