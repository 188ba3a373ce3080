#include "pruning.h"

#include "arrays.h"

namespace cvlearnedkp::bindings {
namespace {

using TaskArrays = std::tuple<py::array, py::array, std::optional<py::array>>;

Descriptors descriptors(const py::array& rows, const char* name, bool bytes, int64_t width) {
  if (!bytes) return {plane<const float>(rows, name, kAny, width), {}};
  require(width <= kMostByteColumns, "uint8 rows can have at most 16384 columns");
  return {{}, plane<const uint8_t>(rows, name, kAny, width)};
}

py::list bind_find_neighbours(const std::vector<TaskArrays>& pairs,
                              const std::vector<std::pair<int, int>>& spans, int k, float radius,
                              int threads) {
  require(k > 0, "k must be positive");
  std::vector<Block> blocks;
  int64_t width = 0;
  for (const auto& [begin, count] : spans) {
    require(begin >= 0 && count > 0, "a block must hold some columns");
    blocks.push_back({begin, count});
    width = std::max(width, int64_t{begin} + count);
  }
  require(width > 0 && width <= 1 << 20, "the blocks must span from 1 to 1048576 columns");
  std::vector<MatchTask> tasks;
  for (const auto& [queries, train, mask] : pairs) {
    const bool bytes = holds<uint8_t>(queries);
    MatchTask task{descriptors(queries, "queries", bytes, width),
                   descriptors(train, "train", bytes, width),
                   {}};
    if (mask) task.mask = plane<const uint8_t>(*mask, "mask", queries.shape(0), train.shape(0));
    tasks.push_back(task);
  }
  const auto found =
      without_gil([&] { return find_neighbours(tasks, blocks, k, radius, threads); });
  py::list results;
  for (const Neighbours& each : found) {
    results.append(
        py::make_tuple(to_array(each.counts), to_array(each.indices), to_array(each.distances)));
  }
  return results;
}

}  // namespace

void register_pruning(py::module_& module) {
  module.def("find_neighbours", bind_find_neighbours, "pairs"_a, "blocks"_a, "k"_a, "radius"_a,
             "threads"_a);
}

}  // namespace cvlearnedkp::bindings
