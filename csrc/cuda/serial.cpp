#include <algorithm>

#include "queue_on.h"

namespace cvlearnedkp {
namespace {

class Serial {
 public:
  static constexpr bool kIsGpu = false;

  void check_address(const void*, const char*) const {}

  // Filled with rubbish, as a GPU's memory may be.
  template <class T>
  T* allocate(size_t count) {
    const std::shared_ptr<T[]> values(new T[count]);
    std::fill_n(reinterpret_cast<char*>(values.get()), count * sizeof(T), 0x5a);
    scratch_.push_back(values);
    return values.get();
  }

  template <class T>
  const T* upload(const std::vector<T>& table) {
    return std::copy_backward(table.begin(), table.end(), allocate<T>(table.size()) + table.size());
  }

  // Odd threads first, so that a kernel that relies on their order fails here too.
  template <class Body>
  void for_each(int64_t count, const Body& body) const {
    for (int64_t i = 1; i < count; i += 2) body(i);
    for (int64_t i = 0; i < count; i += 2) body(i);
  }

  const uint64_t* sort(uint64_t* keys, int64_t count, int bits) const {
    std::stable_sort(keys, keys + count, [bits](uint64_t a, uint64_t b) {
      return a << (64 - bits) < b << (64 - bits);
    });
    return keys;
  }

 private:
  std::vector<std::shared_ptr<void>> scratch_;
};

}  // namespace

std::unique_ptr<Queue> make_serial_queue() {
  return std::make_unique<cuda::QueueOn<Serial>>(Serial());
}

}  // namespace cvlearnedkp
