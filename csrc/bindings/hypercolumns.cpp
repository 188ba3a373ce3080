#include "hypercolumns.h"

#include "arrays.h"

namespace cvlearnedkp::bindings {
namespace {

using SampleFields = std::tuple<int, float, float, float, int, int>;

Pattern make_pattern(const std::vector<SampleFields>& fields, const std::vector<int>& strides,
                     const std::vector<int>& channels, const std::vector<int>& frequencies) {
  std::vector<Sample> samples;
  for (const auto& [map, x, y, spin, pool, input] : fields) {
    samples.push_back({map, x, y, spin, pool, input});
  }
  return Pattern(samples, strides, channels, frequencies);
}

void bind_gather(const Pattern& pattern, const std::vector<std::vector<py::array>>& levels,
                 const py::array& level, const py::array& xy, const py::array& degrees,
                 const py::array& scale, const std::optional<py::array>& offsets,
                 const std::vector<py::array>& outputs, int threads) {
  std::vector<FeatureMap> maps;
  for (const auto& arrays : levels) {
    require(arrays.size() == pattern.channels.size(), "a level has the wrong number of maps");
    for (size_t i = 0; i < arrays.size(); ++i) {
      const float* data = checked<const float>(arrays[i], "map", {kAny, kAny, pattern.channels[i]});
      require(arrays[i].size() > 0, "a map is empty");
      maps.push_back({data, static_cast<int>(arrays[i].shape(0)),
                      static_cast<int>(arrays[i].shape(1)), pattern.channels[i]});
    }
  }
  const int32_t* indices = checked<const int32_t>(level, "level", {kAny});
  const int64_t count = level.size(), values = 2 * pattern.samples.size();
  require(std::all_of(indices, indices + count, [&](size_t i) { return i < levels.size(); }),
          "a keypoint's level does not exist");
  const Frames frames{
      count,
      indices,
      checked<const float>(xy, "xy", {count, 2}),
      checked<const float>(degrees, "degrees", {count}),
      checked<const float>(scale, "scale", {count}),
      offsets ? checked<const float>(*offsets, "offsets", {count, values}) : nullptr};
  require(outputs.size() == pattern.widths.size(), "the pattern needs another number of outputs");
  std::vector<Plane<float>> targets;
  for (size_t i = 0; i < outputs.size(); ++i) {
    targets.push_back(plane<float>(outputs[i], "output", count, pattern.widths[i]));
  }
  without_gil([&] { gather_hypercolumns(pattern, maps, frames, targets, threads); });
}

}  // namespace

void register_hypercolumns(py::module_& module) {
  py::class_<Pattern>(module, "Pattern")
      .def(py::init(&make_pattern), "samples"_a, "strides"_a, "channels"_a, "frequencies"_a)
      .def_readonly("widths", &Pattern::widths);
  module.def("gather_hypercolumns", bind_gather, "pattern"_a, "maps"_a, "level"_a, "xy"_a,
             "degrees"_a, "scale"_a, "offsets"_a, "outputs"_a, "threads"_a);
}

}  // namespace cvlearnedkp::bindings
