#include "verification.h"

#include <cmath>

#include "arrays.h"

namespace cvlearnedkp::bindings {
namespace {

std::vector<KeypointFrame> frames(const py::array& array, const char* name) {
  const auto rows = host_view<const float>(array, name, {kAny, 4}).plane();
  std::vector<KeypointFrame> copied;
  for (int i = 0; i < rows.rows; ++i) {
    const float* row = rows.row(i);
    const bool sane = std::all_of(row, row + 4, [](float value) { return std::abs(value) < 1e9f; });
    if (!sane || row[2] < 1e-3f) throw py::value_error("frames must be finite, with a size");
    copied.push_back({row[0], row[1], row[2], row[3]});
  }
  return copied;
}

py::array_t<int32_t> bind_verify_matches(const py::array& frames_a, const py::array& frames_b,
                                         const py::array& rows_a, const py::array& rows_b,
                                         int trusted) {
  const auto a = frames(frames_a, "frames_a"), b = frames(frames_b, "frames_b");
  const int64_t count = rows_a.size();
  const int32_t* in_a = host_view<const int32_t>(rows_a, "rows_a", {count}).data;
  const int32_t* in_b = host_view<const int32_t>(rows_b, "rows_b", {count}).data;
  require(trusted >= 0 && trusted <= count, "trusted must count some of the candidates");
  std::vector<Candidate> candidates;
  for (int64_t i = 0; i < count; ++i) {
    if (static_cast<size_t>(in_a[i]) >= a.size() || static_cast<size_t>(in_b[i]) >= b.size()) {
      throw py::value_error("a candidate names a keypoint that does not exist");
    }
    candidates.push_back({in_a[i], in_b[i]});
  }
  return to_array(without_gil([&] { return verify_matches(a, b, candidates, trusted); }));
}

}  // namespace

void register_verification(py::module_& module) {
  module.def("verify_matches", bind_verify_matches, "frames_a"_a, "frames_b"_a, "rows_a"_a,
             "rows_b"_a, "trusted"_a);
}

}  // namespace cvlearnedkp::bindings
