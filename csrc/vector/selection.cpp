#include "distances.h"
#include "simd.h"

namespace cvlearnedkp {
namespace {

constexpr int kGroups = 32;

// Deals the distances into groups. The `wanted` smallest of the groups' minima are that many
// distances, so the largest of them bounds the nearest `wanted`, and few others pass it.
float bound_from_minima(const float* squared, int count, int wanted) {
  Floats minima[kGroups / kLanes];
  for (Floats& least : minima) least = Floats{} + __builtin_inff();
  for (int start = 0; start < count; start += kGroups) {
    for (int v = 0; v < kGroups / kLanes; ++v) {
      minima[v] = smaller(load(squared + start + v * kLanes), minima[v]);
    }
  }
  Floats bounds = Floats{} + __builtin_inff();
  for (const Floats& candidates : minima) {
    Ints covered = {};
    for (int group = 0; group < kGroups; ++group) {
      covered -= minima[group / kLanes][group % kLanes] <= candidates;
    }
    bounds = covered >= wanted ? smaller(candidates, bounds) : bounds;
  }
  // As whole numbers, which order alike and which the compiler may compare in any order.
  int32_t bits[kLanes], least = INT32_MAX;
  store(bits, bounds);
  for (int32_t each : bits) least = smaller(each, least);
  return load<float>(&least);
}

}  // namespace

template <Isa isa>
bool Selection<isa>::to_bytes(const float* values, int64_t count, uint8_t* __restrict bytes) {
  int misses = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int whole = clamped(values[i], 0.0f, 255.0f);
    bytes[i] = whole;
    misses |= whole != values[i];
  }
  return !misses;
}

template <Isa isa>
void Selection<isa>::apply_mask(const uint8_t* allowed, int count, float* __restrict squared) {
  for (int i = 0; i < count; ++i) squared[i] = allowed[i] ? squared[i] : __builtin_inff();
}

template <Isa isa>
int Selection<isa>::collect(const float* squared, int count, int first_index, float bound,
                            int wanted, Key* keys) {
  if (wanted <= kGroups && bound == __FLT_MAX__) {
    bound = smaller(bound_from_minima(squared, count, wanted), bound);
  }
  const Floats bounds = Floats{} + bound;
  int found = 0;
  // Two passes over each stretch, because a branch on every word would be mispredicted often.
  constexpr int kStretch = 64;
  for (int start = 0; start < count; start += 64 * kStretch) {
    uint64_t words[kStretch], occupied = 0;
    for (int w = 0; w < smaller(kStretch, (count - start) / 64); ++w) {
      uint64_t bits = 0;
      for (int lane = 0; lane < 64; lane += kLanes) {
        bits |= at_most_bits(load(squared + start + 64 * w + lane), bounds) << lane;
      }
      words[w] = bits;
      occupied |= static_cast<uint64_t>(bits != 0) << w;
    }
    while (occupied) {
      const int w = __builtin_ctzll(occupied), i = start + 64 * w + __builtin_ctzll(words[w]);
      keys[found++] = make_key(squared[i], first_index + i);
      words[w] &= words[w] - 1;
      occupied &= occupied - (words[w] == 0);
    }
  }
  return found;
}

template <Isa isa>
void Selection<isa>::sort_short(Key* keys, int count) {
  // Each key goes straight to its rank, with no branch to mispredict. A key's top bit is the sign
  // of a square, so keys compare as signed numbers too.
  using Keys = int64_t __attribute__((vector_size(4 * kLanes)));
  constexpr int kKeyLanes = kLanes / 2;
  int64_t unsorted[kShortSort] = {};
  __builtin_memcpy(unsorted, keys, count * sizeof(Key));
  for (int start = 0; start < count; start += kKeyLanes) {
    const Keys these = load<Keys>(unsorted + start);
    Keys ranks = {};
    for (int other = 0; other < count; ++other) ranks -= unsorted[other] < these;
    for (int lane = 0; lane < smaller(kKeyLanes, count - start); ++lane) {
      keys[ranks[lane]] = these[lane];
    }
  }
}

template struct Selection<kCompiledIsa>;

}  // namespace cvlearnedkp
