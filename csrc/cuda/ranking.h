// Choosing the best of each image with one sort for a whole batch.
//
// Each image has a fixed number of slots, each empty or holding one candidate, so no launch depends
// on a count that only the GPU knows. After the sort an image's slots lie where they did before,
// with its candidates first and the best of them at the front.
#pragma once

#include <cstring>
#include <stdexcept>

#include "centroids_math.h"

namespace cvlearnedkp::cuda {

// Packs an image, a score and a place into one key.
struct Ranking {
  int images;
  int64_t slots;  // For each image.
  int place_bits, bits;

  Ranking(int images, int64_t slots, int64_t places)
      : images(images),
        slots(slots),
        place_bits(bits_for(places)),
        bits(place_bits + 32 + bits_for(images)) {
    if (bits > 64 || images * slots > INT32_MAX)
      throw std::invalid_argument("the batch is too large");
  }

  CVLEARNEDKP_INLINE uint64_t key(uint64_t image, float score, uint64_t place) const {
    score += 0.0f;  // Minus zero ties with zero.
    uint32_t word;
    memcpy(&word, &score, sizeof word);
    const uint32_t falling = word >> 31 ? word : ~word & 0x7fffffff;
    return (image << 32 | falling) << place_bits | place;
  }
  // The score's bits are those of a NaN, which no candidate has.
  CVLEARNEDKP_INLINE uint64_t empty(uint64_t image) const {
    return (image << 32 | kEmpty) << place_bits;
  }
  CVLEARNEDKP_INLINE bool is_empty(uint64_t key) const {
    return static_cast<uint32_t>(key >> place_bits) == kEmpty;
  }
  CVLEARNEDKP_INLINE int64_t place(uint64_t key) const {
    return key & ((uint64_t{1} << place_bits) - 1);
  }

 private:
  static constexpr uint32_t kEmpty = 0xffffffff;

  static int bits_for(int64_t count) { return count > 1 ? 64 - __builtin_clzll(count - 1) : 0; }
};

// A thread for each rank of each image, and one more: the first without a candidate has the count.
template <class Candidates>
struct WriteBest {
  Ranking ranking;
  const uint64_t* sorted;
  Detections found;
  int ranks;
  Candidates candidates;

  CVLEARNEDKP_INLINE void operator()(int64_t i) const {
    const int image = i / (ranks + 1), rank = i % (ranks + 1);
    const uint64_t* keys = sorted + image * ranking.slots;
    if (rank < ranks && !ranking.is_empty(keys[rank])) {
      candidates.write(found, image, rank, ranking.place(keys[rank]));
    } else if (rank == 0 || !ranking.is_empty(keys[rank - 1])) {
      found.counts[image] = rank;
    }
  }
};

template <class Candidates>
struct FillSlots {
  int64_t slots;
  uint64_t* keys;
  Candidates candidates;

  CVLEARNEDKP_INLINE void operator()(int64_t i) const {
    keys[i] = candidates.propose(i / slots, i % slots);
  }
};

// Candidates has propose(image, slot), which gives a key, and write(found, image, rank, place).
template <class Device, class Candidates>
void keep_best(Device& device, const Ranking& ranking, const Candidates& candidates,
               Detections found) {
  const int64_t count = ranking.images * ranking.slots;
  uint64_t* keys = device.template allocate<uint64_t>(count);
  device.for_each(count, FillSlots<Candidates>{ranking.slots, keys, candidates});
  const uint64_t* sorted = device.sort(keys, count, ranking.bits);
  const int ranks = smaller<int64_t>(found.capacity, ranking.slots);
  device.for_each(found.images * (ranks + int64_t{1}),
                  WriteBest<Candidates>{ranking, sorted, found, ranks, candidates});
}

}  // namespace cvlearnedkp::cuda
