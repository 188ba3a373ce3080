#pragma once

#include <cstdint>
#include <functional>

namespace cvlearnedkp {

// Calls body(begin, end) over [0, count) in pieces of `grain`, on at most `threads` threads, the
// caller's among them. The pieces do not depend on `threads`, so neither do results. It is safe
// to call from several threads at once and after a fork, and rethrows what `body` throws.
void parallel_for(int64_t count, int64_t grain, int threads,
                  const std::function<void(int64_t, int64_t)>& body);

}  // namespace cvlearnedkp
