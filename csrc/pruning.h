// Nearest neighbours by max-margin multi-scale pruning, for a batch of image pairs.
//
// The first block of each row shortlists the train rows. After each block but the last, the
// candidates are cut at the largest gap in their distance so far. With one block it is exact.
#pragma once

#include <vector>

#include "distances.h"

namespace cvlearnedkp {

// Rows of floats or of bytes: one of the two views has data.
struct Descriptors {
  Plane<const float> floats;
  Plane<const uint8_t> bytes;

  int rows() const { return bytes.data ? bytes.rows : floats.rows; }
};

struct MatchTask {
  Descriptors queries, train;  // Of one width and type.
  Plane<const uint8_t> mask;   // Absent, or (queries, train) with zero for a forbidden pair.
};

// Each query's neighbours lie side by side, nearest first, with ties in the order of the rows.
// Distances are over all blocks. A pair whose distance is not finite is never a neighbour.
struct Neighbours {
  std::vector<int32_t> counts, indices;
  std::vector<float> distances;
};

// At most `k` neighbours of each query, none further than `radius`.
std::vector<Neighbours> find_neighbours(const std::vector<MatchTask>& tasks,
                                        const std::vector<Block>& blocks, int k, float radius,
                                        int threads);

}  // namespace cvlearnedkp
