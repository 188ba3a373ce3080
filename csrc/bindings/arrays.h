// Checked views of arrays. Every argument passes through here before a kernel sees it.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <string>
#include <variant>

#include "queue.h"
#include "require.h"

namespace cvlearnedkp::bindings {

namespace py = pybind11;
using namespace py::literals;

constexpr int64_t kAny = -1;
constexpr int64_t kLongestAxis = 1 << 27;  // Leaves the kernels' int arithmetic room to spare.

// What a NumPy array, or an object with __cuda_array_interface__, says of itself.
struct Description {
  void* data;
  std::vector<int64_t> shape;
  char kind;  // As NumPy's, or 0 for a foreign byte order.
  size_t item_size;
  bool dense, writable;

  template <class T>
  bool holds() const {
    return item_size == sizeof(T) && kind == (std::is_floating_point_v<T> ? 'f'
                                              : std::is_signed_v<T>       ? 'i'
                                                                          : 'u');
  }
};

Description describe_host_array(py::handle array, const char* name);
Description describe_cuda_array(py::handle array, const char* name);

template <class T>
struct View {
  T* data;
  std::array<int, 4> shape;

  Plane<T> plane() const { return {data, shape[0], shape[1]}; }
};

// Where a call runs: on a number of the CPU's threads, or on a queue.
class Place {
 public:
  using Argument = std::variant<int, Queue*>;

  explicit Place(Argument where = 1) {
    if (const int* count = std::get_if<int>(&where)) {
      threads = *count;
    } else {
      queue = std::get<Queue*>(where);
      require(queue, "where must be a number of threads or a Queue");
    }
  }

  Description describe(py::handle array, const char* name) const {
    return queue && queue->on_gpu() ? describe_cuda_array(array, name)
                                    : describe_host_array(array, name);
  }

  // A dense array of type T and of this shape. It must be writable unless T is const.
  template <class T>
  View<T> view(py::handle array, const char* name, std::initializer_list<int64_t> shape) const {
    const auto check = [&](bool holds, const char* fault) {
      if (!holds) throw py::value_error(std::string(name) + fault);
    };
    const Description found = describe(array, name);
    check(found.holds<T>(), " has the wrong dtype");
    check(found.shape.size() == shape.size(), " has the wrong number of axes");
    View<T> view{static_cast<T*>(found.data), {}};
    bool empty = false;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t wanted = shape.begin()[axis], length = found.shape[axis];
      check(wanted == kAny || length == wanted, " has the wrong shape");
      check(length >= 0 && length <= kLongestAxis, " is too large");
      view.shape[axis] = length;
      empty |= length == 0;
    }
    check(found.dense, " must be C-contiguous");
    check(reinterpret_cast<uintptr_t>(found.data) % alignof(T) == 0, " must be aligned");
    check(std::is_const_v<T> || found.writable, " must be writable");
    if (queue && !empty) queue->check_address(found.data, name);
    return view;
  }

  // Runs `job` on the queue, or else through `on_cpu`, without the GIL.
  template <class Job>
  void run(const Job& job, void (*on_cpu)(const Job&, int)) const {
    const py::gil_scoped_release released;
    queue ? queue->run(job) : on_cpu(job, threads);
  }

  Queue* queue = nullptr;
  int threads = 1;
};

template <class T>
View<T> host_view(py::handle array, const char* name, std::initializer_list<int64_t> shape) {
  return Place().view<T>(array, name, shape);
}

template <class T>
py::array_t<T> to_array(const std::vector<T>& values) {
  py::array_t<T> array(values.size());
  std::copy(values.begin(), values.end(), array.mutable_data());
  return array;
}

template <class Body>
auto without_gil(const Body& body) {
  const py::gil_scoped_release released;
  return body();
}

}  // namespace cvlearnedkp::bindings
