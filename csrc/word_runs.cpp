#include "word_runs.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

namespace cvlearnedkp {
namespace {

// A 16-bit sum takes half of each word. Bytes are at most 255, so a sum whose weights' sizes add up
// to this spans 65535.
constexpr int kMostSize = 257, kHalves = 2 * kOutputGroup;
constexpr int kCandidates = 16;  // For a run's next word. More give no more runs in our models.

using Halves = std::array<int16_t, kHalves>;

template <class Measure>
Halves by_half(const WeightWord& word, Measure measure) {
  Halves totals;
  for (int i = 0; i < kHalves; ++i) {
    const int8_t* pair = word.lanes[i / 2] + i % 2 * 2;
    totals[i] = measure(pair[0]) + measure(pair[1]);
  }
  return totals;
}

Halves operator+(Halves a, const Halves& b) {
  for (int i = 0; i < kHalves; ++i) a[i] += b[i];
  return a;
}

int16_t largest(const Halves& values) {
  int16_t most = 0;
  for (int16_t value : values) most = std::max(most, value);
  return most;
}

// Moves the words that best join `first` to just behind it. Returns whether they make a run.
bool complete_run(const std::vector<Halves>& sizes, uint16_t* first, uint16_t* end) {
  Halves total = sizes[*first];
  for (uint16_t* next = first + 1; next < first + kRunWords; ++next) {
    int16_t peaks[kCandidates];
    const int count = std::min<int>(kCandidates, end - next);
    for (int i = 0; i < count; ++i) peaks[i] = largest(total + sizes[next[i]]);
    std::swap(*next, next[std::min_element(peaks, peaks + count) - peaks]);
    total = total + sizes[*next];
  }
  return largest(total) <= kMostSize;
}

// Fills `order` with the words of each run, and then the rest. Returns the number of runs.
int order_words(const WeightWord* weights, int words, uint16_t* order) {
  std::vector<Halves> sizes(words);
  for (int word = 0; word < words; ++word) {
    sizes[word] = by_half(weights[word], [](int weight) { return std::abs(weight); });
  }
  uint16_t *first = order, *end = order + words;
  std::iota(first, end, 0);
  while (end - first >= kRunWords) {
    if (complete_run(sizes, first, end)) {
      first += kRunWords;
    } else {
      std::swap(*first, *--end);
    }
  }
  return (first - order) / kRunWords;
}

RunStart start_of(const WeightWord* run) {
  Halves negative{};
  for (int i = 0; i < kRunWords; ++i) {
    negative = negative + by_half(run[i], [](int weight) { return std::max(-weight, 0); });
  }
  RunStart start;
  for (int i = 0; i < kHalves; ++i) start.lanes[i / 2][i % 2] = INT16_MIN + 255 * negative[i];
  return start;
}

}  // namespace

const GroupRuns* WordRuns::groups(const std::vector<WeightWord>& weights, int words) {
  std::call_once(found_, [&] { find(weights, words); });
  return groups_.data();
}

void WordRuns::find(const std::vector<WeightWord>& weights, int words) {
  order_.resize(weights.size());
  weights_.resize(weights.size());
  starts_.resize(weights.size() / kRunWords);
  groups_.reserve(weights.size() / words);
  RunStart* start = starts_.data();
  for (size_t first = 0; first < weights.size(); first += words) {
    const int runs = order_words(&weights[first], words, &order_[first]);
    for (size_t i = first; i < first + words; ++i) weights_[i] = weights[first + order_[i]];
    GroupRuns group{&order_[first], &weights_[first], start, runs, {}};
    for (int run = 0; run < runs; ++run, ++start) {
      *start = start_of(group.weights + run * kRunWords);
      for (int i = 0; i < kHalves; ++i) group.correction[i / 2] -= start->lanes[i / 2][i % 2];
    }
    groups_.push_back(group);
  }
}

}  // namespace cvlearnedkp
