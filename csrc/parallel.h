#pragma once

#include <cstdint>
#include <functional>

namespace cvlearnedkp {

// Calls body(begin, end) over [0, count) in pieces of `grain`, on at most `threads` threads, the
// caller's among them. The pieces do not depend on `threads`, so neither do results. It is safe
// to call from several threads at once and after a fork, and rethrows what `body` throws.
void parallel_for(int64_t count, int64_t grain, int threads,
                  const std::function<void(int64_t, int64_t)>& body);

// Between these, idle threads watch for the next parallel_for, because waking one takes longer
// than most layers do. At any other time they sleep. The first starts to wake `threads` at once.
void begin_burst(int threads);
void end_burst();

}  // namespace cvlearnedkp
