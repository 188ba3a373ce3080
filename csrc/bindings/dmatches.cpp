// cv2.DMatch objects in bulk. Made one by one in Python, they take longer than the search does.
#include <cstring>

#include "arrays.h"

namespace cvlearnedkp::bindings {
namespace {

// cv::DMatch, which a cv2.DMatch holds right after its Python header.
struct Fields {
  int32_t query, train, image;
  float distance;
};

void* fields_of(PyObject* match) { return match + 1; }

// Confirms, on an object that the type itself made, that it is laid out as Fields.
void check_layout(const py::type& type) {
  static PyObject* confirmed = nullptr;
  if (type.ptr() == confirmed) return;
  const Fields known{11, 22, 33, 0.5f};
  const py::object probe = type(known.query, known.train, known.image, known.distance);
  const PyTypeObject* made = Py_TYPE(probe.ptr());
  require(py::type::of(probe).is(type) && made->tp_basicsize == sizeof(PyObject) + sizeof known &&
              !std::memcmp(fields_of(probe.ptr()), &known, sizeof known),
          "this OpenCV's DMatch has an unknown layout");
  confirmed = type.inc_ref().ptr();
}

py::tuple make_dmatches(const py::type& type, const py::array& query, const py::array& train,
                        const std::optional<py::array>& image, const py::array& distance) {
  const int64_t count = query.size();
  const int32_t* queries = host_view<const int32_t>(query, "query", {count}).data;
  const int32_t* trains = host_view<const int32_t>(train, "train", {count}).data;
  const int32_t* images = image ? host_view<const int32_t>(*image, "image", {count}).data : nullptr;
  const float* distances = host_view<const float>(distance, "distance", {count}).data;
  check_layout(type);
  auto* maker = reinterpret_cast<PyTypeObject*>(type.ptr());
  py::tuple matches(count);
  for (int64_t i = 0; i < count; ++i) {
    PyObject* match = maker->tp_alloc(maker, 0);
    if (!match) throw py::error_already_set();
    const Fields fields{queries[i], trains[i], images ? images[i] : 0, distances[i]};
    std::memcpy(fields_of(match), &fields, sizeof fields);
    PyTuple_SET_ITEM(matches.ptr(), i, match);
  }
  return matches;
}

py::tuple group_matches(const py::tuple& matches, const py::array& query, size_t queries,
                        bool compact) {
  const size_t count = matches.size();
  const int32_t* owners =
      host_view<const int32_t>(query, "query", {static_cast<int64_t>(count)}).data;
  require(queries <= kLongestAxis, "there are too many queries");
  py::list groups;
  for (size_t owner = 0, end = 0; owner < queries; ++owner) {
    const size_t begin = end;
    while (end < count && static_cast<size_t>(owners[end]) == owner) ++end;
    if (compact && end == begin) continue;
    PyObject* group = PyTuple_GetSlice(matches.ptr(), begin, end);
    if (!group) throw py::error_already_set();
    groups.append(py::reinterpret_steal<py::object>(group));
  }
  return py::tuple(groups);
}

}  // namespace

void register_dmatches(py::module_& module) {
  module.def("group_matches", group_matches, "matches"_a, "query"_a, "queries"_a, "compact"_a);
  module.def("make_dmatches", make_dmatches, "type"_a, "query"_a, "train"_a, "image"_a,
             "distance"_a);
}

}  // namespace cvlearnedkp::bindings
