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
