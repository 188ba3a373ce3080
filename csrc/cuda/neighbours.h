// Max-margin pruning for many pairs of any sizes at once.
//
// A first launch packs the leading block of every row into 16-byte chunks, chunk by chunk. A warp
// then reads its queries' chunks from neighbouring addresses, and each train chunk from just one.
// The second gives a thread to each query and each part of its train rows, and the third merges a
// query's shortlists and prunes them.
#pragma once

#include <cfloat>
#include <type_traits>

#include "queue.h"

namespace cvlearnedkp::cuda {

constexpr int kWarp = 32;       // Sides are padded to this, so that a warp stays within one pair.
constexpr int kTrainGroup = 8;  // Train rows that share each load of a query.
// One pair has too few queries to fill a GPU, so the train rows are split among more threads.
constexpr int64_t kBusyThreads = 1 << 16;
constexpr int64_t kMostParts = 16;  // One thread merges them.

struct alignas(16) Chunk {
  uint32_t words[4];
};

template <class Value>
struct Side {
  Plane<const Value> rows;
  int64_t first;  // Its first padded row, counted through all sides.

  CVLEARNEDKP_INLINE int padded() const { return divide_up(rows.rows, +kWarp) * kWarp; }
};

// The last of the sorted sides that starts at or before `row`, which passes over empty ones.
template <class Value>
CVLEARNEDKP_INLINE int side_of(const Side<Value>* sides, int count, int64_t row) {
  int low = 0;
  for (int high = count; high - low > 1;) {
    const int middle = (low + high) / 2;
    (sides[middle].first <= row ? low : high) = middle;
  }
  return low;
}

CVLEARNEDKP_INLINE float add_squares(float sum, uint32_t a, uint32_t b) {
  float first, second;
  memcpy(&first, &a, sizeof first);
  memcpy(&second, &b, sizeof second);
  return sum + (first - second) * (first - second);
}

// For four bytes in each word.
CVLEARNEDKP_INLINE uint32_t add_squares(uint32_t sum, uint32_t a, uint32_t b) {
#ifdef __CUDA_ARCH__
  const uint32_t differences = __vabsdiffu4(a, b);
  return __dp4a(differences, differences, sum);
#else
  for (int shift = 0; shift < 32; shift += 8) {
    const uint32_t difference = (a >> shift & 255) - (b >> shift & 255);
    sum += difference * difference;
  }
  return sum;
#endif
}

template <class Value>
struct PackRows {
  const Side<Value>* sides;
  int side_count, chunks;
  Block block;
  Chunk* packed;

  CVLEARNEDKP_INLINE void operator()(int64_t thread) const {
    constexpr int kValues = sizeof(Chunk) / sizeof(Value);
    const Side<Value> side = sides[side_of(sides, side_count, thread / chunks)];
    const int row = thread / chunks - side.first, chunk = thread % chunks;
    Value values[kValues];
    CVLEARNEDKP_UNROLL
    for (int v = 0; v < kValues; ++v) {
      const int column = chunk * kValues + v;
      const bool real = row < side.rows.rows && column < block.width;
      values[v] = real ? side.rows.row(row)[block.begin + column] : 0;
    }
    Chunk whole;
    memcpy(&whole, values, sizeof whole);
    packed[side.first * chunks + int64_t{chunk} * side.padded() + row] = whole;
  }
};

struct TaskRows {
  Plane<const uint8_t> mask;
  int64_t first_output;
};

// `kept` keys stay in registers while the train rows stream past.
template <class Value, int kept>
struct SearchRows {
  using Sum = std::conditional_t<std::is_same_v<Value, float>, float, uint32_t>;
  static constexpr Key kNone = Key{0x7f800000} << 32;  // An infinite distance.

  const Side<Value>* sides;  // Every task's queries, then every task's train rows.
  const TaskRows* tasks;
  const Block* blocks;
  int task_count, block_count, chunks, parts;
  const Chunk* packed;
  Key* shortlists;  // By part, rank and padded query.
  Plane<int32_t> indices;
  Plane<float> distances;

  CVLEARNEDKP_INLINE int64_t padded_queries() const { return sides[task_count].first; }

  CVLEARNEDKP_INLINE Key& listed(int part, int rank, int64_t place) const {
    return shortlists[(part * kept + rank) * padded_queries() + place];
  }

  CVLEARNEDKP_INLINE void search_part(int64_t thread) const {
    const int part = thread / padded_queries();
    const int64_t place = thread % padded_queries();
    const int task = side_of(sides, task_count, place);
    const Side<Value> queries = sides[task], train = sides[task_count + task];
    const int query = place - queries.first;
    if (query >= queries.rows.rows) return;
    const Plane<const uint8_t> mask = tasks[task].mask;
    Key best[kept];
    shortlist(queries, train, query, part, mask.data ? mask.row(query) : nullptr, best);
    CVLEARNEDKP_UNROLL
    for (int i = 0; i < kept; ++i) listed(part, i, place) = best[i];
  }

  CVLEARNEDKP_INLINE void finish(int64_t place) const {
    const int task = side_of(sides, task_count, place);
    const Side<Value> queries = sides[task], train = sides[task_count + task];
    const int query = place - queries.first;
    if (query >= queries.rows.rows) return;

    Key best[kept], list[kept];
    CVLEARNEDKP_UNROLL
    for (int i = 0; i < kept; ++i) best[i] = listed(0, i, place);
    for (int part = 1; part < parts; ++part) {
      for (int i = 0; i < kept && listed(part, i, place) < best[kept - 1]; ++i) {
        insert(listed(part, i, place), best);
      }
    }
    // Pruning indexes the keys freely, which would force `best` out of its registers.
    int count = 0;
    CVLEARNEDKP_UNROLL
    for (int i = 0; i < kept; ++i) {
      list[i] = best[i];
      count += best[i] != kNone;
    }
    for (int b = 1; b < block_count; ++b) {
      count = prune(queries.rows.row(query), train.rows, blocks[b], list, count);
    }
    const int64_t row = tasks[task].first_output + query;
    for (int rank = 0; rank < indices.columns; ++rank) {
      indices.row(row)[rank] = rank < count ? key_index(list[rank]) : -1;
      distances.row(row)[rank] = rank < count ? sqrtf(key_squared(list[rank])) : INFINITY;
    }
  }

  static CVLEARNEDKP_INLINE void insert(Key key, Key (&best)[kept]) {
    CVLEARNEDKP_UNROLL
    for (int i = 0; i < kept; ++i) {
      const Key displaced = larger(key, best[i]);
      best[i] = smaller(key, best[i]);
      key = displaced;
    }
  }

  CVLEARNEDKP_INLINE void shortlist(Side<Value> queries, Side<Value> train, int query, int part,
                                    const uint8_t* allowed, Key (&best)[kept]) const {
    CVLEARNEDKP_UNROLL
    for (int i = 0; i < kept; ++i) best[i] = kNone;
    for (int first = part * kTrainGroup; first < train.rows.rows; first += parts * kTrainGroup) {
      Sum sums[kTrainGroup] = {};
      const Chunk* own = packed + queries.first * chunks + query;
      const Chunk* others = packed + train.first * chunks + first;
      for (int chunk = 0; chunk < chunks;
           ++chunk, own += queries.padded(), others += train.padded()) {
        const Chunk mine = *own;
        CVLEARNEDKP_UNROLL
        for (int j = 0; j < kTrainGroup; ++j) {
          const Chunk theirs = others[j];
          CVLEARNEDKP_UNROLL
          for (int w = 0; w < 4; ++w)
            sums[j] = add_squares(sums[j], mine.words[w], theirs.words[w]);
        }
      }
      CVLEARNEDKP_UNROLL
      for (int j = 0; j < kTrainGroup; ++j) {
        // The bits of a NaN or an infinity make a key that is no less than kNone.
        const Key key = make_key(sums[j], first + j);
        if (key < best[kept - 1] && first + j < train.rows.rows &&
            (!allowed || allowed[first + j])) {
          insert(key, best);
        }
      }
    }
  }

  // Cuts the list, adds a block's distances and sorts it again. Returns its new length.
  CVLEARNEDKP_INLINE int prune(const Value* query, Plane<const Value> train, Block block, Key* list,
                               int count) const {
    const int cut = max_margin_cut(list, count, indices.columns);
    int survivors = 0;
    for (int i = 0; i < cut; ++i) {
      const Value* other = train.row(key_index(list[i]));
      Sum sum = 0;
      for (int c = block.begin; c < block.begin + block.width; ++c) {
        sum += (query[c] - other[c]) * (query[c] - other[c]);
      }
      const Key key = make_key(key_squared(list[i]) + sum, key_index(list[i]));
      if (key >= kNone) continue;
      int place = survivors++;
      for (; place > 0 && list[place - 1] > key; --place) list[place] = list[place - 1];
      list[place] = key;
    }
    return survivors;
  }
};

template <class Search>
struct SearchParts {
  Search search;

  CVLEARNEDKP_INLINE void operator()(int64_t thread) const { search.search_part(thread); }
};

template <class Search>
struct FinishRows {
  Search search;

  CVLEARNEDKP_INLINE void operator()(int64_t place) const { search.finish(place); }
};

template <class Value, class Device>
void search_all(Device& device, const PruningJob& job, Plane<const Value> Descriptors::* view) {
  std::vector<Side<Value>> sides;
  std::vector<TaskRows> tasks;
  int64_t rows = 0, outputs = 0;
  for (const auto side : {&MatchTask::queries, &MatchTask::train}) {
    for (const MatchTask& task : job.tasks) {
      sides.push_back({(task.*side).*view, rows});
      rows += sides.back().padded();
    }
  }
  for (const MatchTask& task : job.tasks) {
    tasks.push_back({task.mask, outputs});
    outputs += (task.queries.*view).rows;
  }
  const int task_count = tasks.size(), block_count = job.blocks.size();
  const int chunks = divide_up<int>(job.blocks[0].width * sizeof(Value), sizeof(Chunk));
  Chunk* packed = device.template allocate<Chunk>(rows * chunks);
  const Side<Value>* table = device.upload(sides);
  device.for_each(rows * chunks,
                  PackRows<Value>{table, 2 * task_count, chunks, job.blocks[0], packed});

  const int64_t queries = sides[task_count].first;
  const int parts = smaller(divide_up(+kBusyThreads, queries), +kMostParts);
  const auto search = [&](auto kept) {
    using Search = SearchRows<Value, kept()>;
    const Search rows{table,
                      device.upload(tasks),
                      device.upload(job.blocks),
                      task_count,
                      block_count,
                      chunks,
                      parts,
                      packed,
                      device.template allocate<Key>(parts * kept() * queries),
                      job.indices,
                      job.distances};
    device.for_each(parts * queries, SearchParts<Search>{rows});
    device.for_each(queries, FinishRows<Search>{rows});
  };
  if (block_count == 1 && job.indices.columns <= 2) return search(std::integral_constant<int, 2>());
  search(std::integral_constant<int, kShortlist>());
}

template <class Device>
void find_neighbours(Device device, const PruningJob& job) {
  if (!job.indices.rows) return;
  if (job.tasks[0].queries.is_bytes()) return search_all(device, job, &Descriptors::bytes);
  search_all(device, job, &Descriptors::floats);
}

}  // namespace cvlearnedkp::cuda
