// Nearest neighbours by max-margin multi-scale pruning, for a batch of image pairs.
//
// The first block of each row shortlists the train rows. After each block but the last, the
// candidates are cut at the largest gap in their distance so far. With one block it is exact.
#pragma once

#include <vector>

#include "distances.h"

namespace cvlearnedkp {

// Rows of floats or of bytes: one of the two views has columns.
struct Descriptors {
  Plane<const float> floats;
  Plane<const uint8_t> bytes;

  bool is_bytes() const { return bytes.columns > 0; }
  int rows() const { return is_bytes() ? bytes.rows : floats.rows; }
};

struct MatchTask {
  Descriptors queries, train;  // Of one width and type.
  Plane<const uint8_t> mask;   // Absent, or (queries, train) with zero for a forbidden pair.
};

// Finds each query's nearest `indices.columns` rows: nearest first, with ties in the order of the
// rows, and with index -1 and an infinite distance where there are too few. Distances are over all
// blocks. A pair whose distance is not finite is never a neighbour.
struct PruningJob {
  std::vector<MatchTask> tasks;
  std::vector<Block> blocks;
  Plane<int32_t> indices;  // A row for each query of the first task, then of the second, and so on.
  Plane<float> distances;
};

void find_neighbours(const PruningJob& job, int threads);

// Each query's neighbours side by side, in the same order.
struct Neighbours {
  std::vector<int32_t> counts, indices;
  std::vector<float> distances;
};

// Throws std::overflow_error as soon as it has found more than `most`.
Neighbours find_within(const MatchTask& task, int width, float radius, int64_t most, int threads);

}  // namespace cvlearnedkp
