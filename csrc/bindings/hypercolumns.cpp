#include "arrays.h"

namespace cvlearnedkp::bindings {
namespace {

using SampleFields = std::tuple<int, float, float, float, int, int>;
using Levels = std::vector<std::vector<py::object>>;
using Zooms = std::vector<std::pair<float, float>>;
using FrameArrays = std::tuple<py::object, py::object, py::object, py::object>;

Pattern make_pattern(const std::vector<SampleFields>& fields, const std::vector<int>& strides,
                     const std::vector<int>& channels, const std::vector<int>& frequencies) {
  std::vector<Sample> samples;
  for (const auto& [map, x, y, spin, pool, input] : fields) {
    samples.push_back({map, x, y, spin, pool, input});
  }
  return Pattern(samples, strides, channels, frequencies);
}

GatherJob job_without_outputs(const Place& place, const Pattern& pattern, const Levels& levels,
                              const Zooms& zooms, const FrameArrays& frames,
                              const py::object& offsets) {
  require(!levels.empty() && zooms.size() == levels.size(), "each level needs maps and a zoom");
  GatherJob job{pattern, {}, {}, {}, {}};
  int64_t images = kAny;
  for (const auto& arrays : levels) {
    require(arrays.size() == pattern.channels.size(), "a level has the wrong number of maps");
    for (size_t i = 0; i < arrays.size(); ++i) {
      const auto map =
          place.view<const float>(arrays[i], "map", {images, kAny, kAny, pattern.channels[i]});
      require(map.shape[0] && map.shape[1] && map.shape[2], "a map is empty");
      images = map.shape[0];
      job.maps.push_back({map.data, map.shape[1], map.shape[2], map.shape[3]});
    }
  }
  require(images > 0 && images * levels.size() <= kLongestAxis, "there are no maps, or too many");
  for (const auto& [x, y] : zooms) job.zooms.push_back({x, y});

  const auto& [places, xy, degrees, scale] = frames;
  const auto indices = place.view<const int32_t>(places, "place", {kAny});
  const int64_t count = indices.shape[0], values = 2 * pattern.samples.size();
  job.frames = {count,
                static_cast<int>(images),
                static_cast<int>(levels.size()),
                indices.data,
                place.view<const float>(xy, "xy", {count, 2}).data,
                place.view<const float>(degrees, "degrees", {count}).data,
                place.view<const float>(scale, "scale", {count}).data,
                offsets.is_none()
                    ? nullptr
                    : place.view<const float>(offsets, "offsets", {count, values}).data};
  return job;
}

void bind_gather(const Pattern& pattern, const Levels& levels, const Zooms& zooms,
                 const FrameArrays& frames, const py::object& offsets,
                 const std::vector<py::object>& outputs, Place::Argument where) {
  const Place place(where);
  GatherJob job = job_without_outputs(place, pattern, levels, zooms, frames, offsets);
  require(outputs.size() == pattern.widths.size(), "the pattern needs another number of outputs");
  for (size_t i = 0; i < outputs.size(); ++i) {
    job.outputs.push_back(
        place.view<float>(outputs[i], "output", {job.frames.count, pattern.widths[i]}).plane());
  }
  place.run(job, gather_hypercolumns);
}

void bind_gather_into_head(const Pattern& pattern, const Levels& levels, const Zooms& zooms,
                           const FrameArrays& frames, const py::object& offsets,
                           const IntegerNetwork& head, const py::object& output, int threads) {
  GatherJob job = job_without_outputs(Place(), pattern, levels, zooms, frames, offsets);
  std::vector<int> widths;
  for (int i = 0; i < head.input_count; ++i) widths.push_back(head.types[i].channels);
  require(head.pointwise && head.outputs.size() == 1 && widths == pattern.widths,
          "the head does not fit the pattern");
  const int width = head.types[head.outputs[0]].channels;
  job.outputs.push_back(host_view<float>(output, "output", {job.frames.count, width}).plane());
  without_gil([&] { gather_into_head(job, head, threads); });
}

}  // namespace

void register_hypercolumns(py::module_& module) {
  py::class_<Pattern>(module, "Pattern")
      .def(py::init(&make_pattern), "samples"_a, "strides"_a, "channels"_a, "frequencies"_a)
      .def_readonly("widths", &Pattern::widths);
  module.def("gather_hypercolumns", bind_gather, "pattern"_a, "maps"_a, "zooms"_a, "frames"_a,
             "offsets"_a, "outputs"_a, "where"_a);
  module.def("gather_into_head", bind_gather_into_head, "pattern"_a, "maps"_a, "zooms"_a,
             "frames"_a, "offsets"_a, "head"_a, "output"_a, "threads"_a);
}

}  // namespace cvlearnedkp::bindings
