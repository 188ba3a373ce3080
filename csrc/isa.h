// The choice of vector instructions at run time.
//
// Each file in csrc/vector/ defines a struct template over Isa and is compiled once for each value.
#pragma once

#include <string>
#include <type_traits>
#include <vector>

namespace cvlearnedkp {

enum class Isa { kPortable, kAvx2, kAvx512 };

// The names of the instruction sets that this CPU runs, the fastest last.
std::vector<std::string> supported_isa_names();

// The fastest instruction set is in use until this chooses another.
void use_isa(const std::string& name);
Isa current_isa();

// Calls `body` with the instruction set in use, as a compile-time constant.
template <class Body>
void with_isa(Body&& body) {
#ifdef __x86_64__
  if (current_isa() == Isa::kAvx512) return body(std::integral_constant<Isa, Isa::kAvx512>());
  if (current_isa() == Isa::kAvx2) return body(std::integral_constant<Isa, Isa::kAvx2>());
#endif
  body(std::integral_constant<Isa, Isa::kPortable>());
}

}  // namespace cvlearnedkp
