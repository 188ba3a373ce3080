#include "isa.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>

namespace cvlearnedkp {
namespace {

std::atomic<Isa>& chosen() {
  static std::atomic<Isa> isa(static_cast<Isa>(supported_isa_names().size() - 1));
  return isa;
}

}  // namespace

std::vector<std::string> supported_isa_names() {
  std::vector<std::string> names = {"portable"};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return names;
  names.push_back("avx2");
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni")) {
    names.push_back("avx512");
  }
#endif
  return names;
}

void use_isa(const std::string& name) {
  const auto names = supported_isa_names();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw std::invalid_argument("this CPU cannot run '" + name + "'");
  chosen() = static_cast<Isa>(found - names.begin());
}

Isa current_isa() { return chosen(); }

}  // namespace cvlearnedkp
