#pragma once

// Marks the per-element arithmetic that CPU and CUDA kernels share. It is always inlined, so the
// linker never has to choose between copies compiled for different instruction sets.
#ifdef __CUDACC__
#define CVLEARNEDKP_INLINE __host__ __device__ __forceinline__
#else
#define CVLEARNEDKP_INLINE inline __attribute__((always_inline))
#endif

#if defined(__CUDA_ARCH__)
#define CVLEARNEDKP_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define CVLEARNEDKP_UNROLL
#else
#define CVLEARNEDKP_UNROLL _Pragma("GCC unroll 8")
#endif

namespace cvlearnedkp {

// NaN becomes `low`, so the result is always safe to use as an index.
template <class T>
CVLEARNEDKP_INLINE T clamped(T value, T low, T high) {
  const T raised = value > low ? value : low;
  return raised < high ? raised : high;
}

template <class T>
CVLEARNEDKP_INLINE T smaller(T a, T b) {
  return a < b ? a : b;
}

template <class T>
CVLEARNEDKP_INLINE T larger(T a, T b) {
  return a > b ? a : b;
}

template <class T>
CVLEARNEDKP_INLINE T divide_up(T count, T size) {
  return (count + size - 1) / size;
}

template <class T>
CVLEARNEDKP_INLINE T round_up(T count, T size) {
  return divide_up(count, size) * size;
}

}  // namespace cvlearnedkp
