#include "arrays.h"
#include "isa.h"
#include "parallel.h"

namespace cvlearnedkp::bindings {

void register_queue(py::module_& module);
void register_pyramid(py::module_& module);
void register_integer_network(py::module_& module);
void register_centroids(py::module_& module);
void register_hypercolumns(py::module_& module);
void register_pruning(py::module_& module);
void register_verification(py::module_& module);
void register_opencv_objects(py::module_& module);

PYBIND11_MODULE(_kernels, module) {
  module.doc() = "The compiled kernels. _kernels.pyi documents them.";
  module.def("supported_isas", supported_isa_names);
  module.def("current_isa", [] { return supported_isa_names()[static_cast<int>(current_isa())]; });
  module.def("use_isa", use_isa, "name"_a);
  module.def("begin_burst", begin_burst, "threads"_a);
  module.def("end_burst", end_burst);
  register_queue(module);
  register_pyramid(module);
  register_integer_network(module);
  register_centroids(module);
  register_hypercolumns(module);
  register_pruning(module);
  register_verification(module);
  register_opencv_objects(module);
}

}  // namespace cvlearnedkp::bindings
