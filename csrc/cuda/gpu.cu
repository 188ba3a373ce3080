// The Device of queue_on.h on a GPU. This is the only file that calls CUDA.
#include <cuda_runtime.h>

#include <cub/device/device_radix_sort.cuh>

#include "queue_on.h"

namespace cvlearnedkp {
namespace {

constexpr int kBlockThreads = 128;

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, or the next launch would be blamed.
  throw std::runtime_error(std::string("CUDA failed while ") + doing + ": " +
                           cudaGetErrorString(status));
}

// Asking for only one resident block stops ptxas from spilling registers to fit more.
template <class Body>
__global__ void __launch_bounds__(kBlockThreads, 1)
    each_thread(int64_t count, const __grid_constant__ Body body) {
  const int64_t i = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  if (i < count) body(i);
}

// Tables travel as launch arguments. A captured graph keeps those, whereas a captured copy would
// read the host's memory again, long after it is freed.
struct WriteWords {
  static constexpr size_t kWords = 1000;  // Arguments are limited to 4 kB.

  uint32_t* target;
  uint32_t words[kWords];

  __device__ void operator()(int64_t i) const { target[i] = words[i]; }
};

class Gpu {
 public:
  static constexpr bool kIsGpu = true;

  Gpu(cudaStream_t stream, Allocate allocate) : stream_(stream), allocate_(std::move(allocate)) {
    check(cudaGetDevice(&device_), "finding the current device");
  }

  void check_address(const void* address, const char* name) const {
    cudaPointerAttributes attributes;
    check(cudaPointerGetAttributes(&attributes, address), "examining an array");
    const bool here = attributes.type == cudaMemoryTypeDevice && attributes.device == device_;
    if (!here && attributes.type != cudaMemoryTypeManaged) {
      throw std::invalid_argument(std::string(name) + " is not on the current GPU");
    }
  }

  template <class T>
  T* allocate(size_t count) const {
    void* address = allocate_(larger(count * sizeof(T), sizeof(cuda::Chunk)));
    check_address(address, "scratch memory");
    return static_cast<T*>(address);
  }

  template <class T>
  const T* upload(const std::vector<T>& table) const {
    const size_t bytes = table.size() * sizeof(T), words = divide_up(bytes, sizeof(uint32_t));
    uint32_t* target = allocate<uint32_t>(words);
    for (size_t done = 0; done < words; done += WriteWords::kWords) {
      WriteWords write{target + done, {}};
      const size_t piece = smaller(sizeof write.words, bytes - done * sizeof(uint32_t));
      memcpy(write.words, reinterpret_cast<const char*>(table.data()) + done * sizeof(uint32_t),
             piece);
      for_each(divide_up(piece, sizeof(uint32_t)), write);
    }
    return reinterpret_cast<const T*>(target);
  }

  template <class Body>
  void for_each(int64_t count, const Body& body) const {
    if (count == 0) return;
    const int64_t blocks = divide_up<int64_t>(count, kBlockThreads);
    if (blocks > INT32_MAX) throw std::invalid_argument("the batch is too large");
    each_thread<<<blocks, kBlockThreads, 0, stream_>>>(count, body);
    check(cudaGetLastError(), "launching a kernel");
  }

  const uint64_t* sort(uint64_t* keys, int count, int bits) const {
    if (count == 0) return keys;
    cub::DoubleBuffer<uint64_t> buffers(keys, allocate<uint64_t>(count));
    size_t bytes = 0;
    check(cub::DeviceRadixSort::SortKeys(nullptr, bytes, buffers, count, 0, bits, stream_),
          "planning a sort");
    check(cub::DeviceRadixSort::SortKeys(allocate<char>(bytes), bytes, buffers, count, 0, bits,
                                         stream_),
          "sorting");
    return buffers.Current();
  }

 private:
  cudaStream_t stream_;
  Allocate allocate_;
  int device_ = 0;
};

}  // namespace

std::string cuda_problem() {
  int driver = 0, count = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
    return "there is no NVIDIA driver";
  const cudaError_t status = cudaGetDeviceCount(&count);
  cudaGetLastError();
  return status == cudaSuccess ? "" : cudaGetErrorString(status);
}

std::unique_ptr<Queue> make_cuda_queue(uintptr_t stream, Allocate allocate) {
  return std::make_unique<cuda::QueueOn<Gpu>>(
      Gpu(reinterpret_cast<cudaStream_t>(stream), std::move(allocate)));
}

}  // namespace cvlearnedkp
