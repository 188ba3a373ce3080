// Centroids of connected blobs, by union-find. Each blob's root is its first pixel, and no two
// roots share a 2x2 square, so each square is a slot.
#pragma once

#include "queue.h"
#include "ranking.h"

namespace cvlearnedkp::cuda {

// Whole numbers, so that the sums do not depend on the order of the threads.
using Sum = unsigned long long;

struct BlobSums {
  Sum weight, x, y, area;
  int peak;  // The bits of a probability, which order as it does.
};

// Makes *address at most `value`, and returns what it was.
CVLEARNEDKP_INLINE int atomic_lower(int* address, int value) {
#ifdef __CUDA_ARCH__
  return atomicMin(address, value);
#else
  const int before = *address;
  *address = smaller(before, value);
  return before;
#endif
}

CVLEARNEDKP_INLINE void atomic_add(BlobSums* sums, const BlobSums& more) {
#ifdef __CUDA_ARCH__
  atomicAdd(&sums->weight, more.weight);
  atomicAdd(&sums->x, more.x);
  atomicAdd(&sums->y, more.y);
  atomicAdd(&sums->area, more.area);
  atomicMax(&sums->peak, more.peak);
#else
  *sums = {sums->weight + more.weight, sums->x + more.x, sums->y + more.y, sums->area + more.area,
           larger(sums->peak, more.peak)};
#endif
}

// Pixels are numbered through the whole batch.
struct Blobs {
  BlobJob job;
  Ranking ranking;
  int* parent;  // -1 for the background.
  BlobSums* sums;

  CVLEARNEDKP_INLINE int root(int pixel) const {
    // Volatile, because other threads are lowering the parents. Each hop also shortens the path.
    const volatile int* parents = parent;
    for (int above; (above = parents[pixel]) != pixel; pixel = above) {
      if (const int higher = parents[above]; higher != above) atomic_lower(parent + pixel, higher);
    }
    return pixel;
  }

  CVLEARNEDKP_INLINE void join(int a, int b) const {
    while ((a = root(a)) != (b = root(b))) {
      const int low = smaller(a, b), high = larger(a, b);
      // If another thread joined `high` to something first, that something must be joined too.
      a = atomic_lower(parent + high, low);
      b = low;
    }
  }

  CVLEARNEDKP_INLINE BlobSums* sums_at(int pixel) const {
    const int row = pixel / job.width, image = row / job.height;
    const int square = row % job.height / 2 * divide_up(job.width, 2) + pixel % job.width / 2;
    return sums + image * ranking.slots + square;
  }

  CVLEARNEDKP_INLINE uint64_t propose(int image, int64_t slot) const {
    const BlobSums& blob = sums[image * ranking.slots + slot];
    if (!blob.area) return ranking.empty(image);
    const int across = divide_up(job.width, 2), left = slot % across * 2, top = slot / across * 2;
    int first = top * job.width + left;
    const int* pixels = parent + image * job.height * job.width;
    // The square's first pixel that is not background.
    const bool right = left + 1 < job.width;
    if (pixels[first] < 0 && !(right && pixels[first + 1] >= 0)) first += job.width;
    return ranking.key(image, peak(blob), first + (pixels[first] < 0));
  }

  CVLEARNEDKP_INLINE void write(Detections found, int image, int rank, int64_t place) const {
    const BlobSums& blob = *sums_at(image * job.height * job.width + place);
    const double weight = blob.weight;
    const Point point{static_cast<float>(blob.x / weight), static_cast<float>(blob.y / weight)};
    found.write(image, rank, point, peak(blob), blob.area);
  }

  static CVLEARNEDKP_INLINE float peak(const BlobSums& blob) {
    float value;
    memcpy(&value, &blob.peak, sizeof value);
    return value;
  }
};

struct StartBlobs : Blobs {
  CVLEARNEDKP_INLINE void operator()(int pixel) const {
    parent[pixel] = job.probability[pixel] > job.threshold ? pixel : -1;
    if (pixel < ranking.images * ranking.slots) sums[pixel] = {};
  }
};

struct JoinBlobs : Blobs {
  CVLEARNEDKP_INLINE void operator()(int pixel) const {
    const int x = pixel % job.width, y = pixel / job.width % job.height;
    if (!inside(pixel)) return;
    if (x > 0 && inside(pixel - 1)) join(pixel, pixel - 1);
    for (int dx = x > 0 ? -1 : 0; y > 0 && dx <= (x + 1 < job.width); ++dx) {
      if (inside(pixel - job.width + dx)) join(pixel, pixel - job.width + dx);
    }
  }

  CVLEARNEDKP_INLINE bool inside(int pixel) const { return job.probability[pixel] > job.threshold; }
};

struct SumBlobs : Blobs {
  CVLEARNEDKP_INLINE void operator()(int pixel) const {
    const float probability = job.probability[pixel];
    if (!(probability > job.threshold)) return;
    const Sum weight = clamped(probability * 65536 + 0.5f, 1.0f, 65536.0f);
    BlobSums own{weight, weight * (pixel % job.width), weight * (pixel / job.width % job.height), 1,
                 0};
    memcpy(&own.peak, &probability, sizeof own.peak);
    atomic_add(sums_at(root(pixel)), own);
  }
};

template <class Device>
void find_blobs(Device device, const BlobJob& job) {
  const int64_t area = int64_t{job.height} * job.width, pixels = job.found.images * area;
  const Ranking ranking(job.found.images,
                        int64_t{divide_up(job.height, 2)} * divide_up(job.width, 2), area);
  const Blobs blobs{job, ranking, device.template allocate<int>(pixels),
                    device.template allocate<BlobSums>(ranking.images * ranking.slots)};
  device.for_each(pixels, StartBlobs{blobs});
  device.for_each(pixels, JoinBlobs{blobs});
  device.for_each(pixels, SumBlobs{blobs});
  keep_best(device, ranking, blobs, job.found);
}

}  // namespace cvlearnedkp::cuda
