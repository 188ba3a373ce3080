// Scratch memory that outlives a call, because fresh memory costs a page fault every 4 kB.
#pragma once

#include <cstdint>
#include <vector>

namespace cvlearnedkp {

constexpr int kCacheLine = 64;

// Each user declares its own as thread_local.
class Workspace {
 public:
  // Starts on a cache line, and is valid until the next call.
  template <class T>
  T* take(size_t count) {
    const size_t bytes = count * sizeof(T) + kCacheLine;
    if (memory_.size() < bytes) memory_ = std::vector<uint8_t>(bytes);
    const uintptr_t start = reinterpret_cast<uintptr_t>(memory_.data());
    return reinterpret_cast<T*>(memory_.data() + -start % kCacheLine);
  }

  // Gives back memory that only an unusual image needs.
  void trim() {
    if (memory_.size() > 16 << 20) memory_ = std::vector<uint8_t>();
  }

 private:
  std::vector<uint8_t> memory_;
};

}  // namespace cvlearnedkp
