#pragma once

#include <cstdint>

#include "host_device.h"

namespace cvlearnedkp {

// A view of a dense, row-major matrix or grey image.
template <class T>
struct Plane {
  T* data = nullptr;
  int rows = 0, columns = 0;

  CVLEARNEDKP_INLINE T* row(int64_t y) const { return data + y * columns; }
};

}  // namespace cvlearnedkp
