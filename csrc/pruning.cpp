#include "pruning.h"

#include <algorithm>
#include <atomic>
#include <cfloat>
#include <memory>
#include <stdexcept>

#include "parallel.h"

namespace cvlearnedkp {
namespace {

constexpr int kPieceQueries = 16 * kQueryGroup;
constexpr int kTileWords = 64 << 10;  // A tile of train rows stays in the second-level cache.
constexpr int kMostTileRows = 2048;
constexpr int64_t kProductsPerThread = 16 << 20;  // Fewer are done before a thread wakes.

// Uninitialised, and aligned so that no vector straddles two cache lines.
template <class T>
class Buffer {
 public:
  explicit Buffer(size_t count = 0) : storage_(new char[count * sizeof(T) + 64]) {}
  T* get() const {
    return reinterpret_cast<T*>(storage_.get() + (-reinterpret_cast<uintptr_t>(&storage_[0]) & 63));
  }

 private:
  std::unique_ptr<char[]> storage_;
};

struct Rule {
  const std::vector<Block>& blocks;
  int k;
  float radius;
  std::atomic<int64_t>* allowance = nullptr;  // Of matches, where `k` sets no bound.

  int shortlist() const { return blocks.size() > 1 ? std::max(k, kShortlist) : k; }
};

// One pair's search, with its train rows packed.
template <Isa isa, class Value>
class Search {
  using Math = Distances<isa, Value>;
  using Select = Selection<isa>;

 public:
  Search(Plane<const Value> queries, Plane<const Value> train, Plane<const uint8_t> mask,
         const Rule& rule, int threads)
      : queries_(queries),
        train_(train),
        mask_(mask),
        rule_(rule),
        words_(Math::words(rule.blocks[0])),
        padded_(divide_up(train.rows, kPanelRows) * kPanelRows),
        packed_(static_cast<size_t>(padded_) * words_),
        norms_(padded_) {
    parallel_for(padded_, 8 * kPanelRows, threads, [&](int begin, int end) {
      Math::pack_train(train, rule.blocks[0], begin, end, packed_.get(), norms_.get());
    });
  }

  Neighbours run(int threads) const {
    std::vector<Neighbours> pieces(divide_up(queries_.rows, kPieceQueries));
    parallel_for(queries_.rows, kPieceQueries, threads, [&](int begin, int end) {
      pieces[begin / kPieceQueries] = run_piece(begin, end);
    });
    Neighbours all;
    const auto append = [](auto& to, auto& from) { to.insert(to.end(), from.begin(), from.end()); };
    for (const Neighbours& piece : pieces) {
      append(all.counts, piece.counts);
      append(all.indices, piece.indices);
      append(all.distances, piece.distances);
    }
    return all;
  }

 private:
  Neighbours run_piece(int begin, int end) const {
    const int count = end - begin, grouped = divide_up(count, kQueryGroup) * kQueryGroup;
    const int tile =
        clamped(kTileWords / words_ / kPanelRows, 1, kMostTileRows / kPanelRows) * kPanelRows;
    const int room = std::min(rule_.shortlist(), train_.rows);
    const Buffer<int32_t> packed(static_cast<size_t>(grouped) * words_), norms(grouped);
    const Buffer<float> squared(kQueryGroup * tile);
    const Buffer<Key> fresh(tile);
    Math::pack_queries(queries_, rule_.blocks[0], begin, begin + grouped, packed.get(),
                       norms.get());

    std::vector<std::vector<Key>> lists(count);
    // A little wide, so that rounding loses no pair at exactly the radius.
    std::vector<float> bounds(count, std::min(FLT_MAX, rule_.radius * rule_.radius * 1.00001f));
    for (int first = 0; first < train_.rows; first += tile) {
      const int width = std::min(tile, padded_ - first), real = std::min(tile, train_.rows - first);
      int64_t added = 0;
      const int32_t* train = packed_.get() + static_cast<size_t>(first) * words_;
      for (int group = 0; group < count; group += kQueryGroup) {
        Math::tile(packed.get() + static_cast<size_t>(group) * words_, norms.get() + group, train,
                   norms_.get() + first, words_, width, squared.get());
        for (int q = group; q < std::min(group + kQueryGroup, count); ++q) {
          float* row = squared.get() + (q - group) * width;
          std::fill(row + real, row + width, INFINITY);
          if (mask_.data) Select::apply_mask(mask_.row(begin + q) + first, real, row);
          const int found = Select::collect(row, width, first, bounds[q], room, fresh.get());
          added += found;
          std::vector<Key>& list = lists[q];
          list.insert(list.end(), fresh.get(), fresh.get() + found);
          if (found && static_cast<int>(list.size()) >= room) {
            keep_nearest(list, room);
            bounds[q] = key_squared(list.back());
          }
        }
      }
      if (rule_.allowance && (*rule_.allowance -= added) < 0) {
        throw std::overflow_error("too many matches");
      }
    }
    Neighbours piece;
    piece.counts.reserve(count);
    piece.indices.reserve(count * std::min(room, 2));
    piece.distances.reserve(count * std::min(room, 2));
    for (int q = 0; q < count; ++q) {
      if (static_cast<int>(lists[q].size()) < room) keep_nearest(lists[q], room);
      prune(queries_.row(begin + q), lists[q]);
      report(lists[q], piece);
    }
    return piece;
  }

  static void keep_nearest(std::vector<Key>& list, size_t count) {
    count = std::min(count, list.size());
    if (list.size() > Select::kShortSort) {
      std::nth_element(list.begin(), list.begin() + count, list.end());
      std::sort(list.begin(), list.begin() + count);
    } else if (list.size() > 1) {
      Select::sort_short(list.data(), list.size());
    }
    list.resize(count);
  }

  void prune(const Value* query, std::vector<Key>& list) const {
    for (auto block = rule_.blocks.begin() + 1; block < rule_.blocks.end(); ++block) {
      const int cut = max_margin_cut(list.data(), list.size(), rule_.k);
      int kept = 0;
      for (int i = 0; i < cut; ++i) {
        const int index = key_index(list[i]);
        const float squared =
            key_squared(list[i]) +
            Math::between(query + block->begin, train_.row(index) + block->begin, block->width);
        if (squared <= FLT_MAX) list[kept++] = make_key(squared, index);
      }
      list.resize(kept);
      keep_nearest(list, kept);
    }
  }

  void report(const std::vector<Key>& list, Neighbours& piece) const {
    int count = 0;
    for (Key key : list) {
      const float distance = std::sqrt(key_squared(key));
      if (count == rule_.k || !(distance <= rule_.radius)) break;
      piece.indices.push_back(key_index(key));
      piece.distances.push_back(distance);
      ++count;
    }
    piece.counts.push_back(count);
  }

  const Plane<const Value> queries_, train_;
  const Plane<const uint8_t> mask_;
  const Rule& rule_;
  const int words_, padded_;
  const Buffer<int32_t> packed_, norms_;
};

// The rows as bytes, held in `storage` if they were floats; absent unless all are whole numbers.
template <Isa isa>
Plane<const uint8_t> as_bytes(const Descriptors& rows, Buffer<uint8_t>& storage, int threads) {
  const Plane<const float> floats = rows.floats;
  if (rows.is_bytes()) return rows.bytes;
  const int64_t count = static_cast<int64_t>(floats.rows) * floats.columns;
  storage = Buffer<uint8_t>(count);
  std::atomic<bool> whole{true};
  parallel_for(count, 64 << 10, threads, [&](int64_t begin, int64_t end) {
    if (whole &&
        !Selection<isa>::to_bytes(floats.data + begin, end - begin, storage.get() + begin)) {
      whole = false;
    }
  });
  return {whole ? storage.get() : nullptr, floats.rows, floats.columns};
}

template <Isa isa>
Neighbours search(const MatchTask& task, const Rule& rule, int threads) {
  if (!task.queries.rows() || !task.train.rows()) {
    return {std::vector<int32_t>(task.queries.rows()), {}, {}};
  }
  const double products = 1.0 * task.queries.rows() * task.train.rows() * rule.blocks[0].width;
  threads = std::min<double>(threads, 1 + products / kProductsPerThread);
  Buffer<uint8_t> query_storage, train_storage;
  if (const auto queries = as_bytes<isa>(task.queries, query_storage, threads); queries.data) {
    if (const auto train = as_bytes<isa>(task.train, train_storage, threads); train.data) {
      return Search<isa, uint8_t>(queries, train, task.mask, rule, threads).run(threads);
    }
  }
  return Search<isa, float>(task.queries.floats, task.train.floats, task.mask, rule, threads)
      .run(threads);
}

void fill_rows(const Neighbours& found, int k, int32_t* indices, float* distances) {
  size_t next = 0;
  for (int count : found.counts) {
    for (int rank = 0; rank < k; ++rank) {
      *indices++ = rank < count ? found.indices[next] : -1;
      *distances++ = rank < count ? found.distances[next++] : INFINITY;
    }
  }
}

}  // namespace

void find_neighbours(const PruningJob& job, int threads) {
  const Rule rule{job.blocks, job.indices.columns, INFINITY};
  std::vector<int64_t> first_row = {0};
  for (const MatchTask& task : job.tasks)
    first_row.push_back(first_row.back() + task.queries.rows());
  // With pairs to spare, each thread takes whole pairs and never waits for another.
  const bool by_pair = static_cast<int64_t>(job.tasks.size()) >= int64_t{4} * threads;
  with_isa([&](auto isa) {
    parallel_for(job.tasks.size(), 1, by_pair ? threads : 1, [&](int64_t index, int64_t) {
      fill_rows(search<isa()>(job.tasks[index], rule, by_pair ? 1 : threads), rule.k,
                job.indices.row(first_row[index]), job.distances.row(first_row[index]));
    });
  });
}

Neighbours find_within(const MatchTask& task, int width, float radius, int64_t most, int threads) {
  std::atomic<int64_t> allowance{most};
  const std::vector<Block> whole = {{0, width}};
  Neighbours found;
  with_isa([&](auto isa) {
    found = search<isa()>(task, {whole, INT32_MAX, radius, &allowance}, threads);
  });
  return found;
}

}  // namespace cvlearnedkp
