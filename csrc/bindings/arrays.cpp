#include "arrays.h"

namespace cvlearnedkp::bindings {

Description describe_host_array(py::handle object, const char* name) {
  if (!py::isinstance<py::array>(object))
    throw py::value_error(std::string(name) + " must be a NumPy array");
  const auto array = py::reinterpret_borrow<py::array>(object);
  const py::dtype type = array.dtype();
  const bool native = type.byteorder() == '=' || type.byteorder() == '|';
  return {const_cast<void*>(array.data()),
          {array.shape(), array.shape() + array.ndim()},
          native ? type.kind() : '\0',
          static_cast<size_t>(type.itemsize()),
          (array.flags() & py::array::c_style) != 0,
          array.writeable()};
}

Description describe_cuda_array(py::handle object, const char* name) {
  const py::object offered = py::getattr(object, "__cuda_array_interface__", py::none());
  if (offered.is_none()) throw py::value_error(std::string(name) + " must be an array on the GPU");
  const py::dict interface = offered;
  const auto [address, read_only] = interface["data"].cast<std::pair<uintptr_t, bool>>();
  const auto shape = interface["shape"].cast<std::vector<int64_t>>();
  const auto type = interface["typestr"].cast<std::string>();  // Such as "<f4".
  const bool simple = type.size() == 3 && type[0] != '>';
  const size_t item_size = simple ? type[2] - '0' : 0;
  bool dense = true;
  if (interface.contains("strides") && !interface["strides"].is_none()) {
    const auto strides = interface["strides"].cast<std::vector<int64_t>>();
    dense = strides.size() == shape.size();
    uint64_t expected = item_size;
    for (size_t axis = shape.size(); dense && axis-- > 0; expected *= shape[axis]) {
      dense = shape[axis] <= 1 || static_cast<uint64_t>(strides[axis]) == expected;
    }
  }
  return {reinterpret_cast<void*>(address),
          shape,
          simple ? type[1] : '\0',
          item_size,
          dense,
          !read_only};
}

}  // namespace cvlearnedkp::bindings
