// Results in OpenCV's forms, in bulk. Made one by one, its objects take longer than a search.
#include <cstring>

#include "arrays.h"
#include "host_device.h"

namespace cvlearnedkp::bindings {
namespace {

// cv::DMatch and cv::KeyPoint, which their Python objects hold right after the header.
struct DMatch {
  int32_t query, train, image;
  float distance;

  static constexpr DMatch known() { return {11, 22, 33, 0.5f}; }
  py::object made_by(const py::type& type) const { return type(query, train, image, distance); }
};

struct KeyPoint {
  float x, y, size, angle, response;
  int32_t octave, class_id;

  static constexpr KeyPoint known() { return {1.5f, 2.5f, 3.5f, 4.5f, 5.5f, 66, 77}; }
  py::object made_by(const py::type& type) const {
    return type(x, y, size, angle, response, octave, class_id);
  }
};

void* fields_of(PyObject* object) { return object + 1; }

// Confirms, on an object that the type itself made, that it is laid out as Fields.
template <class Fields>
void check_layout(const py::type& type) {
  static PyObject* confirmed = nullptr;
  if (type.ptr() == confirmed) return;
  const Fields known = Fields::known();
  const py::object probe = known.made_by(type);
  const size_t size = Py_TYPE(probe.ptr())->tp_basicsize, least = sizeof(PyObject) + sizeof known;
  require(py::type::of(probe).is(type) && size >= least && size < least + alignof(PyObject) &&
              !std::memcmp(fields_of(probe.ptr()), &known, sizeof known),
          "this OpenCV's DMatch or KeyPoint has an unknown layout");
  confirmed = type.inc_ref().ptr();
}

template <class FieldsAt>
py::tuple make_objects(const py::type& type, int64_t count, const FieldsAt& fields_at) {
  check_layout<decltype(fields_at(0))>(type);
  auto* maker = reinterpret_cast<PyTypeObject*>(type.ptr());
  py::tuple objects(count);
  for (int64_t i = 0; i < count; ++i) {
    PyObject* object = maker->tp_alloc(maker, 0);
    if (!object) throw py::error_already_set();
    const auto fields = fields_at(i);
    std::memcpy(fields_of(object), &fields, sizeof fields);
    PyTuple_SET_ITEM(objects.ptr(), i, object);
  }
  return objects;
}

py::tuple make_dmatches(const py::type& type, const py::array& query, const py::array& train,
                        const std::optional<py::array>& image, const py::array& distance) {
  const int64_t count = query.size();
  const int32_t* queries = host_view<const int32_t>(query, "query", {count}).data;
  const int32_t* trains = host_view<const int32_t>(train, "train", {count}).data;
  const int32_t* images = image ? host_view<const int32_t>(*image, "image", {count}).data : nullptr;
  const float* distances = host_view<const float>(distance, "distance", {count}).data;
  return make_objects(type, count, [&](int64_t i) {
    return DMatch{queries[i], trains[i], images ? images[i] : 0, distances[i]};
  });
}

py::tuple make_keypoints(const py::type& type, const py::array& xy, const py::array& size,
                         const py::array& angle, const py::array& score) {
  const int64_t count = size.size();
  const float* places = host_view<const float>(xy, "xy", {count, 2}).data;
  const float* sizes = host_view<const float>(size, "size", {count}).data;
  const float* angles = host_view<const float>(angle, "angle", {count}).data;
  const float* scores = host_view<const float>(score, "score", {count}).data;
  return make_objects(type, count, [&](int64_t i) {
    return KeyPoint{places[2 * i], places[2 * i + 1], sizes[i], angles[i], scores[i], 0, -1};
  });
}

void to_sift_scale(const py::array& unit_rows, const py::array& scaled) {
  const auto source = host_view<const float>(unit_rows, "unit_rows", {kAny, kAny});
  float* target = host_view<float>(scaled, "scaled", {source.shape[0], source.shape[1]}).data;
  // Floats this large have no fraction, so the sum rounds. Unlike rint, it vectorises on any CPU.
  constexpr float kWhole = 3 << 22;
  const int64_t count = unit_rows.size();
  without_gil([&] {
    for (int64_t i = 0; i < count; ++i) {
      target[i] = clamped<float>(source.data[i] * 360 + 128 + kWhole - kWhole, 0, 255);
    }
  });
}

KeyPoint keypoint_at(const py::type& type, const py::tuple& keypoints, int64_t index) {
  PyObject* object = PyTuple_GET_ITEM(keypoints.ptr(), index);
  if (!PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(type.ptr()))) {
    throw py::type_error(Py_TYPE(object)->tp_name);
  }
  KeyPoint fields;
  std::memcpy(&fields, fields_of(object), sizeof fields);
  return fields;
}

py::tuple copy_keypoints(const py::type& type, const py::tuple& keypoints) {
  return make_objects(type, keypoints.size(),
                      [&](int64_t i) { return keypoint_at(type, keypoints, i); });
}

py::array_t<float> read_keypoints(const py::type& type, const py::tuple& keypoints) {
  check_layout<KeyPoint>(type);
  py::array_t<float> table({keypoints.size(), size_t{4}});
  for (size_t i = 0; i < keypoints.size(); ++i) {
    const KeyPoint k = keypoint_at(type, keypoints, i);
    std::copy_n(std::array{k.x, k.y, k.size, k.angle}.data(), 4, table.mutable_data(i));
  }
  return table;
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

void register_opencv_objects(py::module_& module) {
  module.def("group_matches", group_matches, "matches"_a, "query"_a, "queries"_a, "compact"_a);
  module.def("make_keypoints", make_keypoints, "type"_a, "xy"_a, "size"_a, "angle"_a, "score"_a);
  module.def("to_sift_scale", to_sift_scale, "unit_rows"_a, "scaled"_a);
  module.def("copy_keypoints", copy_keypoints, "type"_a, "keypoints"_a);
  module.def("read_keypoints", read_keypoints, "type"_a, "keypoints"_a);
  module.def("make_dmatches", make_dmatches, "type"_a, "query"_a, "train"_a, "image"_a,
             "distance"_a);
}

}  // namespace cvlearnedkp::bindings
