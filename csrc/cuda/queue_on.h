// The CUDA kernels, written against a small Device so that they also run without a GPU.
//
// Each kernel is a functor that does one thread's work. Threads share nothing but atomics, so any
// order of them is valid. A Device has:
//   allocate<T>(count)            scratch memory for this call
//   upload(vector)                a copy of a small table
//   for_each(count, functor)      one launch
//   sort(keys, count, bits)       the keys in order of their lowest `bits`
#pragma once

#include "blobs.h"
#include "gather.h"
#include "neighbours.h"
#include "peaks.h"
#include "queue.h"

namespace cvlearnedkp::cuda {

struct HistogramAngles {
  Plane<const float> logits;
  float* degrees;

  CVLEARNEDKP_INLINE void operator()(int64_t i) const {
    degrees[i] = histogram_degrees(logits.row(i), logits.columns);
  }
};

template <class Device>
class QueueOn : public Queue {
 public:
  explicit QueueOn(Device device) : device_(std::move(device)) {}

  bool on_gpu() const override { return Device::kIsGpu; }
  void check_address(const void* address, const char* name) const override {
    device_.check_address(address, name);
  }

  void run(const CentroidJob& job) override { find_centroids(Device(device_), job); }
  void run(const BlobJob& job) override { find_blobs(Device(device_), job); }
  void run(const GatherJob& job) override { gather_hypercolumns(Device(device_), job); }
  void run(const PruningJob& job) override { find_neighbours(Device(device_), job); }
  void histogram_angles(Plane<const float> logits, float* degrees) override {
    device_.for_each(logits.rows, HistogramAngles{logits, degrees});
  }

 private:
  const Device device_;  // Each call has a copy, whose scratch memory ends with it.
};

}  // namespace cvlearnedkp::cuda
