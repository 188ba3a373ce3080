// cv2.DMatch objects in bulk. Made one by one in Python, they take longer than the search does.
#include "arrays.h"

namespace cvlearnedkp::bindings {
namespace {

// One attribute of a class, looked up once.
class Field {
 public:
  Field(const py::type& type, const char* name)
      : descriptor_(type.attr(name)), set_(Py_TYPE(descriptor_.ptr())->tp_descr_set) {
    require(set_, "the type lacks a field that can be set");
  }

  void set(const py::object& object, const py::object& value) const {
    if (set_(descriptor_.ptr(), object.ptr(), value.ptr())) throw py::error_already_set();
  }

 private:
  py::object descriptor_;
  descrsetfunc set_;
};

py::tuple make_dmatches(const py::type& type, const py::array& query, const py::array& train,
                        const py::array& image, const py::array& distance) {
  const int64_t count = query.size();
  const int32_t* queries = host_view<const int32_t>(query, "query", {count}).data;
  const int32_t* trains = host_view<const int32_t>(train, "train", {count}).data;
  const int32_t* images = host_view<const int32_t>(image, "image", {count}).data;
  const float* distances = host_view<const float>(distance, "distance", {count}).data;
  const Field query_field(type, "queryIdx"), train_field(type, "trainIdx");
  const Field image_field(type, "imgIdx"), distance_field(type, "distance");
  py::tuple matches(count);
  for (int64_t i = 0; i < count; ++i) {
    // Without arguments: the constructor that takes all four first fails to parse the others.
    const auto match = py::reinterpret_steal<py::object>(PyObject_CallNoArgs(type.ptr()));
    if (!match) throw py::error_already_set();
    query_field.set(match, py::int_(queries[i]));
    train_field.set(match, py::int_(trains[i]));
    image_field.set(match, py::int_(images[i]));
    distance_field.set(match, py::float_(distances[i]));
    matches[i] = match;
  }
  return matches;
}

}  // namespace

void register_dmatches(py::module_& module) {
  module.def("make_dmatches", make_dmatches, "type"_a, "query"_a, "train"_a, "image"_a,
             "distance"_a);
}

}  // namespace cvlearnedkp::bindings
