// Vector types for the instruction set that this directory is being compiled for.
//
// Code here calls no function of the standard library that the linker could share with code for
// another instruction set, and keeps its helpers in unnamed namespaces for the same reason.
#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <cstdint>

#include "host_device.h"
#include "isa.h"

namespace cvlearnedkp {
namespace {

constexpr Isa kCompiledIsa = Isa::CVLEARNEDKP_ISA;
constexpr int kLanes = kCompiledIsa == Isa::kAvx512 ? 16 : kCompiledIsa == Isa::kAvx2 ? 8 : 4;

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));

template <class Vector = Floats>
CVLEARNEDKP_INLINE Vector load(const void* source) {
  Vector value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

template <class Vector>
CVLEARNEDKP_INLINE void store(void* target, Vector value) {
  __builtin_memcpy(target, &value, sizeof value);
}

// Of 1 to kLanes values.
CVLEARNEDKP_INLINE void store_first(float* target, Floats value, int count) {
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(target, (1 << count) - 1, value);
#else
  if (count == kLanes) return store(target, value);
  for (int i = 0; i < count; ++i) target[i] = value[i];
#endif
}

// Each value rounded to the nearest byte, with halves to even.
CVLEARNEDKP_INLINE void store_bytes(uint8_t* target, Floats value) {
#if defined(__AVX512F__)
  // Conversion makes what is too large the largest, and the move holds that to 255.
  const __m512 positive = _mm512_maskz_max_ps(0xFFFF, value, Floats{});
  _mm512_mask_cvtusepi32_storeu_epi8(target, 0xFFFF, _mm512_maskz_cvtps_epu32(0xFFFF, positive));
#elif defined(__AVX2__)
  const __m256i whole = _mm256_cvtps_epi32(_mm256_min_ps(Floats{} + 255, value));
  const __m128i half =
      _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
  store(target, _mm_cvtsi128_si64(_mm_packus_epi16(half, half)));
#else
  // Adding 2^23 leaves the rounded value in the lowest bits.
  const Ints bits = Ints(clamped(value, Floats{}, Floats{} + 255) + 8388608.0f);
  for (int i = 0; i < kLanes; ++i) target[i] = bits[i];
#endif
}

CVLEARNEDKP_INLINE float sum_of_lanes(Floats value) {
  using Four = float __attribute__((vector_size(16)));
  Four sum{};
  for (int i = 0; i < kLanes; i += 4) sum += load<Four>(reinterpret_cast<float*>(&value) + i);
  return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

// Bit i is set where a[i] <= b[i].
CVLEARNEDKP_INLINE uint64_t at_most_bits(Floats a, Floats b) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps(reinterpret_cast<Floats>(a <= b));
#elif defined(__SSE2__)
  return _mm_movemask_ps(reinterpret_cast<Floats>(a <= b));
#else
  const Ints bits = (a <= b) & Ints{1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

}  // namespace
}  // namespace cvlearnedkp
