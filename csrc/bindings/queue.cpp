#include "arrays.h"

namespace cvlearnedkp::bindings {
namespace {

std::unique_ptr<Queue> bind_cuda_queue(uintptr_t stream, const py::function& allocate) {
  // The queue is copied without the GIL, so it shares its Python objects instead of counting them.
  struct Scratch {
    py::function allocate;
    py::list arrays;  // Alive for as long as the queue is.
  };
  const auto scratch = std::make_shared<Scratch>(Scratch{allocate, py::list()});
  return make_cuda_queue(stream, [scratch](size_t bytes) {
    const py::gil_scoped_acquire held;
    const py::object array = scratch->allocate(bytes);
    const Description found = describe_cuda_array(array, "scratch memory");
    const bool fits =
        found.holds<uint8_t>() && found.shape == std::vector{static_cast<int64_t>(bytes)};
    require(
        fits && found.dense && found.writable && reinterpret_cast<uintptr_t>(found.data) % 16 == 0,
        "allocate must return an aligned uint8 array of the size asked for");
    scratch->arrays.append(array);
    return found.data;
  });
}

}  // namespace

void register_queue(py::module_& module) {
  py::class_<Queue>(module, "Queue")
      .def_static("cuda", bind_cuda_queue, "stream"_a, "allocate"_a)
      .def_static("serial", make_serial_queue);
  module.def("cuda_problem", cuda_problem);
  module.attr("MOST_QUEUED_NEIGHBOURS") = Queue::kMostNeighbours;
}

}  // namespace cvlearnedkp::bindings
