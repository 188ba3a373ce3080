#include "arrays.h"

namespace cvlearnedkp::bindings {
namespace {

using Outputs = std::tuple<py::object, py::object, py::object, py::object>;

Detections detections(const Place& place, const Outputs& outputs) {
  const auto& [counts, xy, score, label] = outputs;
  const auto points = place.view<float>(xy, "xy", {kAny, kAny, 2});
  const int images = points.shape[0], capacity = points.shape[1];
  return {images,
          capacity,
          place.view<int32_t>(counts, "counts", {images}).data,
          reinterpret_cast<Point*>(points.data),
          place.view<float>(score, "score", {images, capacity}).data,
          place.view<int32_t>(label, "label", {images, capacity}).data};
}

void bind_find_centroids(const std::vector<py::object>& scores,
                         const std::vector<std::pair<int, int>>& shapes,
                         std::pair<int, int> image_shape, float threshold, bool scale_extrema,
                         const py::object& masks, const Outputs& outputs, Place::Argument where) {
  require(!scores.empty() && shapes.size() == scores.size(),
          "scores and shapes need one entry for each level");
  const auto [rows, columns] = image_shape;
  require(rows > 0 && columns > 0, "image_shape must be positive");
  const Place place(where);
  CentroidJob job{
      {}, threshold, scale_extrema, {columns, rows, nullptr}, detections(place, outputs)};
  const int images = job.found.images;
  for (size_t i = 0; i < scores.size(); ++i) {
    const auto [height, width] = shapes[i];
    const auto cells =
        place.view<const float>(scores[i], "scores", {images, kAny, kAny, kScoreCell * kScoreCell});
    require(height > 0 && height <= cells.shape[1] * kScoreCell && width > 0 &&
                width <= cells.shape[2] * kScoreCell && width <= kLongestAxis / 8,
            "a level's shape must lie within its scores");
    job.levels.push_back({cells.data, cells.shape[1], cells.shape[2], width, height});
  }
  if (!masks.is_none()) {
    job.images.masks = place.view<const uint8_t>(masks, "masks", {images, rows, columns}).data;
  }
  place.run(job, find_centroids);
}

void bind_find_blobs(const py::object& probability, float threshold, const Outputs& outputs,
                     Place::Argument where) {
  const Place place(where);
  const Detections found = detections(place, outputs);
  const auto maps = place.view<const float>(probability, "probability", {found.images, kAny, kAny});
  const double pixels = 1.0 * std::max(found.images, 1) * maps.shape[1] * maps.shape[2];
  require(pixels > 0 && pixels <= 1 << 30 && std::max(maps.shape[1], maps.shape[2]) <= 1 << 16,
          "the maps must hold from 1 to 2^30 pixels, with at most 65536 a side");
  require(threshold >= 0, "threshold must not be negative");
  // Maps of parts are small, so the CPU shares the GPU's kernel.
  place.run<BlobJob>({maps.data, maps.shape[1], maps.shape[2], threshold, found},
                     [](const BlobJob& job, int) { make_serial_queue()->run(job); });
}

void bind_histogram_degrees(const py::object& logits, const py::object& degrees,
                            Place::Argument where) {
  const Place place(where);
  const auto histograms = place.view<const float>(logits, "logits", {kAny, kAny}).plane();
  float* angles = place.view<float>(degrees, "degrees", {histograms.rows}).data;
  require(histograms.columns >= 5, "a histogram needs at least five bins");
  const auto serial = make_serial_queue();
  without_gil([&] { (place.queue ? *place.queue : *serial).histogram_angles(histograms, angles); });
}

}  // namespace

void register_centroids(py::module_& module) {
  module.def("find_centroids", bind_find_centroids, "scores"_a, "shapes"_a, "image_shape"_a,
             "threshold"_a, "scale_extrema"_a, "masks"_a, "outputs"_a, "where"_a);
  module.def("find_blobs", bind_find_blobs, "probability"_a, "threshold"_a, "outputs"_a, "where"_a);
  module.def("histogram_degrees", bind_histogram_degrees, "logits"_a, "degrees"_a, "where"_a);
}

}  // namespace cvlearnedkp::bindings
