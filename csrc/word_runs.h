// Which of a convolution's words can be summed in 16 bits, for instruction sets without VNNI.
//
// AVX2 spends one multiplication on a word's products, and another on widening them to 32 bits.
// Words whose weights are small enough share the second. No input can make such a run overflow, so
// the results are exact.
#pragma once

#include <mutex>
#include <vector>

#include "layers.h"

namespace cvlearnedkp {

class WordRuns {
 public:
  // `weights` is (groups, words), and the same in every call. The first call finds the runs, so
  // other instruction sets spend no time or memory on them.
  const GroupRuns* groups(const std::vector<WeightWord>& weights, int words);

 private:
  void find(const std::vector<WeightWord>& weights, int words);

  std::once_flag found_;
  std::vector<uint16_t> order_;
  std::vector<WeightWord> weights_;
  std::vector<RunStart> starts_;
  std::vector<GroupRuns> groups_;
};

}  // namespace cvlearnedkp
