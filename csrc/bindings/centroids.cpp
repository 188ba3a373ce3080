#include "centroids.h"

#include "arrays.h"

namespace cvlearnedkp::bindings {
namespace {

py::tuple bind_find_centroids(const std::vector<py::array>& scores,
                              const std::vector<std::pair<int, int>>& shapes, float threshold,
                              int64_t budget, const std::optional<py::array>& mask, int threads) {
  require(!scores.empty() && shapes.size() == scores.size(),
          "scores and shapes need one entry for each level");
  require(budget >= 0, "budget must not be negative");
  std::vector<ScoreMap> levels;
  for (size_t i = 0; i < scores.size(); ++i) {
    const auto [height, width] = shapes[i];
    const float* cells =
        checked<const float>(scores[i], "scores", {kAny, kAny, kScoreCell * kScoreCell});
    require(height > 0 && height <= scores[i].shape(0) * kScoreCell && width > 0 &&
                width <= scores[i].shape(1) * kScoreCell && width <= kLongestAxis / 8,
            "a level's shape must lie within its scores");
    levels.push_back({cells, static_cast<int>(scores[i].shape(1)), width, height});
  }
  Plane<const uint8_t> allowed;
  if (mask) allowed = plane<const uint8_t>(*mask, "mask", levels[0].height, levels[0].width);

  const auto keypoints =
      without_gil([&] { return find_centroids(levels, threshold, budget, allowed, threads); });
  const py::ssize_t count = keypoints.size();
  py::array_t<float> xy({count, py::ssize_t{2}}), score(count);
  py::array_t<int32_t> level(count);
  auto* points = reinterpret_cast<Point*>(xy.mutable_data());
  float* scores_out = score.mutable_data();
  int32_t* levels_out = level.mutable_data();
  for (const Keypoint& keypoint : keypoints) {
    *points++ = keypoint.point;
    *scores_out++ = keypoint.score;
    *levels_out++ = keypoint.level;
  }
  return py::make_tuple(xy, score, level);
}

py::array_t<float> bind_histogram_degrees(const py::array& logits) {
  const auto histograms = plane<const float>(logits, "logits");
  require(histograms.columns >= 5, "a histogram needs at least five bins");
  py::array_t<float> result(histograms.rows);
  float* degrees = result.mutable_data();
  without_gil([&] {
    for (int i = 0; i < histograms.rows; ++i) {
      degrees[i] = histogram_degrees(histograms.row(i), histograms.columns);
    }
  });
  return result;
}

}  // namespace

void register_centroids(py::module_& module) {
  module.def("find_centroids", bind_find_centroids, "scores"_a, "shapes"_a, "threshold"_a,
             "budget"_a, "mask"_a, "threads"_a);
  module.def("histogram_degrees", bind_histogram_degrees, "logits"_a);
}

}  // namespace cvlearnedkp::bindings
