// Takes the place of gpu.cu in a build without a CUDA compiler.
#include <stdexcept>

#include "queue.h"

namespace cvlearnedkp {

std::string cuda_problem() {
  return "this build has no CUDA kernels (reinstall with nvcc 12 or later on the PATH)";
}

std::unique_ptr<Queue> make_cuda_queue(uintptr_t, Allocate) {
  throw std::runtime_error(cuda_problem());
}

}  // namespace cvlearnedkp
