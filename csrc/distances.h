// Squared L2 distances between a few queries and a tile of train rows, and the nearest of them.
#pragma once

#include "isa.h"
#include "plane.h"
#include "pruning_math.h"

namespace cvlearnedkp {

constexpr int kQueryGroup = 6;           // Queries that share each load of the train rows.
constexpr int kPanelRows = 64;           // Train rows are packed in multiples of this.
constexpr int kMostByteColumns = 16384;  // Longer sums could overflow 32 bits.

// The columns [begin, begin + width) that hold one scale.
struct Block {
  int begin, width;
};

// Value is float, or uint8_t for exact integer arithmetic. Rows are packed into 32-bit words of
// one, two or four values, to suit the instruction set's multiply-add.
template <Isa isa, class Value>
struct Distances {
  static int words(Block block);

  // Packs rows [begin, end), whose bounds are multiples of kPanelRows and may pass the last row.
  static void pack_train(Plane<const Value> train, Block block, int begin, int end, int32_t* packed,
                         int32_t* norms);
  // Packs rows [begin, end), which may pass the last row, from the start of `packed` and `norms`.
  static void pack_queries(Plane<const Value> queries, Block block, int begin, int end,
                           int32_t* packed, int32_t* norms);

  // Fills kQueryGroup rows of `count` distances each. `count` is a multiple of kPanelRows.
  static void tile(const int32_t* queries, const int32_t* query_norms, const int32_t* train,
                   const int32_t* train_norms, int words, int count, float* squared);

  static float between(const Value* a, const Value* b, int width);
};

template <Isa isa>
struct Selection {
  // Copies `count` floats as bytes, and says whether all were whole numbers from 0 to 255.
  static bool to_bytes(const float* values, int64_t count, uint8_t* bytes);

  static void apply_mask(const uint8_t* allowed, int count, float* squared);

  // Writes a key for each distance up to `bound`, leaving out some that cannot be among the
  // nearest `wanted`, and counts them. `count` is a multiple of kPanelRows.
  static int collect(const float* squared, int count, int first_index, float bound, int wanted,
                     Key* keys);

  // Sorts at most kShortSort distinct keys.
  static constexpr int kShortSort = 32;
  static void sort_short(Key* keys, int count);
};

}  // namespace cvlearnedkp
