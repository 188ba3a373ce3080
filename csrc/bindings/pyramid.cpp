#include "pyramid.h"

#include "arrays.h"

namespace cvlearnedkp::bindings {
namespace {

template <class Body>
void with_grey(const py::array& source, const Body& body) {
  require(source.size() > 0, "source is empty");
  if (holds<uint8_t>(source)) return body(plane<const uint8_t>(source, "source"));
  body(plane<const float>(source, "source"));
}

void bind_shrink(const py::array& source, const py::array& target, int threads) {
  const auto small = plane<float>(target, "target");
  with_grey(source, [&](auto grey) {
    require(target.size() > 0 && small.rows <= grey.rows && small.columns <= grey.columns,
            "target must be no larger than source, and not empty");
    without_gil([&] { shrink(grey, small, threads); });
  });
}

void bind_normalize_contrast(const py::array& source, const py::array& target, int threads) {
  const auto padded = plane<float>(target, "target");
  with_grey(source, [&](auto grey) {
    require(padded.rows >= grey.rows && padded.columns >= grey.columns,
            "target must be no smaller than source");
    without_gil([&] { normalize_contrast(grey, padded, threads); });
  });
}

}  // namespace

void register_pyramid(py::module_& module) {
  module.def("shrink", bind_shrink, "source"_a, "target"_a, "threads"_a);
  module.def("normalize_contrast", bind_normalize_contrast, "source"_a, "target"_a, "threads"_a);
}

}  // namespace cvlearnedkp::bindings
