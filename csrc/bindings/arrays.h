// Checked views of NumPy arrays. Every argument passes through here before a kernel sees it.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <string>

#include "plane.h"

namespace cvlearnedkp::bindings {

namespace py = pybind11;
using namespace py::literals;

constexpr int64_t kAny = -1;
constexpr int64_t kLongestAxis = 1 << 27;  // Leaves the kernels' int arithmetic room to spare.

inline void require(bool holds, const std::string& message) {
  if (!holds) throw py::value_error(message);
}

template <class T>
bool holds(const py::array& array) {
  return array.dtype().equal(py::dtype::of<std::remove_const_t<T>>());
}

// The data of a dense array of type T and of this shape. It must be writable unless T is const.
template <class T>
T* checked(const py::array& array, const char* name, std::initializer_list<int64_t> shape) {
  const auto check = [&](bool holds, const char* fault) {
    if (!holds) throw py::value_error(std::string(name) + fault);
  };
  check(holds<T>(array), " has the wrong dtype");
  check(array.ndim() == static_cast<int>(shape.size()), " has the wrong number of axes");
  int axis = 0;
  for (int64_t length : shape) {
    check(length == kAny || array.shape(axis) == length, " has the wrong shape");
    check(array.shape(axis++) <= kLongestAxis, " is too large");
  }
  check(array.flags() & py::array::c_style, " must be C-contiguous");
  check(reinterpret_cast<uintptr_t>(array.data()) % alignof(T) == 0, " must be aligned");
  check(std::is_const_v<T> || array.writeable(), " must be writable");
  return static_cast<T*>(const_cast<void*>(array.data()));
}

template <class T>
Plane<T> plane(const py::array& array, const char* name, int64_t rows = kAny,
               int64_t columns = kAny) {
  T* data = checked<T>(array, name, {rows, columns});
  return {data, static_cast<int>(array.shape(0)), static_cast<int>(array.shape(1))};
}

template <class T>
py::array_t<T> to_array(const std::vector<T>& values) {
  return py::array_t<T>(values.size(), values.data());
}

template <class Body>
auto without_gil(const Body& body) {
  const py::gil_scoped_release released;
  return body();
}

}  // namespace cvlearnedkp::bindings
