#include "arrays.h"

namespace cvlearnedkp::bindings {
namespace {

using TaskArrays = std::tuple<py::object, py::object, py::object>;

MatchTask match_task(const Place& place, const TaskArrays& arrays, bool bytes, int64_t width) {
  require(width > 0 && width <= kMostByteColumns, "rows must have from 1 to 16384 columns");
  const auto rows = [&](py::handle array, const char* name) {
    return bytes ? Descriptors{{}, place.view<const uint8_t>(array, name, {kAny, width}).plane()}
                 : Descriptors{place.view<const float>(array, name, {kAny, width}).plane(), {}};
  };
  const auto& [queries, train, mask] = arrays;
  MatchTask task{rows(queries, "queries"), rows(train, "train"), {}};
  if (!mask.is_none()) {
    task.mask =
        place.view<const uint8_t>(mask, "mask", {task.queries.rows(), task.train.rows()}).plane();
  }
  return task;
}

void bind_find_neighbours(const std::vector<TaskArrays>& pairs,
                          const std::vector<std::pair<int, int>>& spans, const py::object& indices,
                          const py::object& distances, Place::Argument where) {
  const Place place(where);
  PruningJob job;
  int64_t width = 0, queries = 0;
  for (const auto& [begin, count] : spans) {
    require(begin >= 0 && count > 0, "a block must hold some columns");
    job.blocks.push_back({begin, count});
    width = std::max(width, int64_t{begin} + count);
  }
  require(width > 0, "there must be a block");
  const bool bytes =
      !pairs.empty() && place.describe(std::get<0>(pairs[0]), "queries").holds<uint8_t>();
  for (const TaskArrays& pair : pairs) {
    job.tasks.push_back(match_task(place, pair, bytes, width));
    queries += job.tasks.back().queries.rows();
  }
  job.indices = place.view<int32_t>(indices, "indices", {queries, kAny}).plane();
  const int k = job.indices.columns;
  job.distances = place.view<float>(distances, "distances", {queries, k}).plane();
  require(k > 0 && (!place.queue || k <= Queue::kMostNeighbours),
          "k must be positive, and on a queue at most 16");
  place.run(job, find_neighbours);
}

py::tuple bind_find_within(const TaskArrays& pair, float radius, int64_t most, int threads) {
  const Description queries = describe_host_array(std::get<0>(pair), "queries");
  const int64_t width = queries.shape.empty() ? 0 : queries.shape.back();
  const MatchTask task = match_task(Place(), pair, queries.holds<uint8_t>(), width);
  const Neighbours found =
      without_gil([&] { return find_within(task, width, radius, most, threads); });
  return py::make_tuple(to_array(found.counts), to_array(found.indices), to_array(found.distances));
}

py::tuple flatten_neighbours(const py::array& indices, const py::array& distances) {
  const auto table = host_view<const int32_t>(indices, "indices", {kAny, kAny}).plane();
  const float* lengths =
      host_view<const float>(distances, "distances", {table.rows, table.columns}).data;
  std::vector<int32_t> query, train;
  std::vector<float> distance;
  query.reserve(indices.size()), train.reserve(indices.size()), distance.reserve(indices.size());
  for (int row = 0; row < table.rows; ++row, lengths += table.columns) {
    for (int rank = 0; rank < table.columns && table.row(row)[rank] >= 0; ++rank) {
      query.push_back(row), train.push_back(table.row(row)[rank]),
          distance.push_back(lengths[rank]);
    }
  }
  return py::make_tuple(to_array(query), to_array(train), to_array(distance));
}

}  // namespace

void register_pruning(py::module_& module) {
  module.def("flatten_neighbours", flatten_neighbours, "indices"_a, "distances"_a);
  module.def("find_neighbours", bind_find_neighbours, "pairs"_a, "blocks"_a, "indices"_a,
             "distances"_a, "where"_a);
  module.def("find_within", bind_find_within, "pair"_a, "radius"_a, "most"_a, "threads"_a);
}

}  // namespace cvlearnedkp::bindings
