// The arithmetic of one query in max-margin multi-scale pruning.
// Its specification is tests/matching_reference.py.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "host_device.h"

namespace cvlearnedkp {

// The largest gap in a whole sorted list usually lies among its far outliers and prunes little, so
// it is sought among this many nearest.
constexpr int kShortlist = 16;

// A squared distance above a row index. Keys sort by distance, and ties by index.
using Key = uint64_t;

CVLEARNEDKP_INLINE Key make_key(float squared, uint32_t index) {
  uint32_t bits;
  memcpy(&bits, &squared, sizeof bits);
  return static_cast<Key>(bits) << 32 | index;
}

CVLEARNEDKP_INLINE int32_t key_index(Key key) { return static_cast<uint32_t>(key); }

CVLEARNEDKP_INLINE float key_squared(Key key) {
  const uint32_t bits = key >> 32;
  float squared;
  memcpy(&squared, &bits, sizeof squared);
  return squared;
}

// How many of the sorted keys lie before the largest gap in distance, but no fewer than `k`, nor
// than the two that the ratio test needs.
CVLEARNEDKP_INLINE int max_margin_cut(const Key* keys, int count, int k) {
  const int least = larger(k, 2);
  if (count <= least) return count;
  int cut = count;
  float widest = 0, previous = sqrtf(key_squared(keys[0]));
  for (int i = 1; i < count; ++i) {
    const float distance = sqrtf(key_squared(keys[i])), gap = distance - previous;
    cut = gap > widest ? i : cut;
    widest = larger(gap, widest);
    previous = distance;
  }
  return larger(cut, least);
}

}  // namespace cvlearnedkp
