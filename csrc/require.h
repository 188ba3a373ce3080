#pragma once

#include <stdexcept>

namespace cvlearnedkp {

// Python sees a ValueError.
inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

}  // namespace cvlearnedkp
