#include "pyramid.h"

#include "arrays.h"

namespace cvlearnedkp::bindings {
namespace {

template <class Body>
void with_grey(const py::array& source, const Body& body) {
  require(source.size() > 0, "source is empty");
  if (describe_host_array(source, "source").holds<uint8_t>())
    return body(host_view<const uint8_t>(source, "source", {kAny, kAny}).plane());
  body(host_view<const float>(source, "source", {kAny, kAny}).plane());
}

void bind_resample(const py::array& source, const py::array& target, int threads) {
  const auto resampled = host_view<float>(target, "target", {kAny, kAny}).plane();
  require(target.size() > 0, "target is empty");
  with_grey(source, [&](auto grey) { without_gil([&] { resample(grey, resampled, threads); }); });
}

void bind_normalize_contrast(const py::array& source, const py::array& target, int threads) {
  const auto padded = host_view<float>(target, "target", {kAny, kAny}).plane();
  with_grey(source, [&](auto grey) {
    require(padded.rows >= grey.rows && padded.columns >= grey.columns,
            "target must be no smaller than source");
    without_gil([&] { normalize_contrast(grey, padded, threads); });
  });
}

}  // namespace

void register_pyramid(py::module_& module) {
  module.def("resample", bind_resample, "source"_a, "target"_a, "threads"_a);
  module.def("normalize_contrast", bind_normalize_contrast, "source"_a, "target"_a, "threads"_a);
}

}  // namespace cvlearnedkp::bindings
