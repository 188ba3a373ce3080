// A place other than the CPU's threads where kernels run, in order.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "centroids.h"
#include "hypercolumns.h"
#include "pruning.h"

namespace cvlearnedkp {

// For each image, the 8-connected blobs of probability above `threshold`, at their centroids
// weighted by it. The score is a blob's highest probability, and the label its area. The best come
// first, with ties in the reading order of their first pixels.
struct BlobJob {
  const float* probability;
  int height, width;
  float threshold;
  Detections found;
};

// Each call returns once its work is queued, and may be captured in a CUDA graph.
class Queue {
 public:
  static constexpr int kMostNeighbours = kShortlist;

  virtual ~Queue() = default;
  virtual bool on_gpu() const = 0;
  // Throws unless this queue's kernels can reach the address.
  virtual void check_address(const void* address, const char* name) const = 0;

  virtual void run(const CentroidJob& job) = 0;
  virtual void run(const BlobJob& job) = 0;
  virtual void run(const GatherJob& job) = 0;
  virtual void run(const PruningJob& job) = 0;
  virtual void histogram_angles(Plane<const float> logits, float* degrees) = 0;
};

// Gives scratch memory on the GPU that stays valid for the work queued so far and in this call.
using Allocate = std::function<void*(size_t bytes)>;

// On a caller's stream of the current device.
std::unique_ptr<Queue> make_cuda_queue(uintptr_t stream, Allocate allocate);

// The same kernels on the CPU, one of their threads at a time, on the CPU's memory.
std::unique_ptr<Queue> make_serial_queue();

// Why make_cuda_queue would fail, or nothing.
std::string cuda_problem();

}  // namespace cvlearnedkp
