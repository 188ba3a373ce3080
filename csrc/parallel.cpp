#include "parallel.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include "host_device.h"

namespace cvlearnedkp {
namespace {

constexpr int kMostThreads = 64;
// Past this, the caller is in some long step of its own, and waking will cost little beside it.
constexpr std::chrono::microseconds kLongestWatch{300};

// Polls `ready`, at first without a system call. Returns false once `give_up` says so.
template <class Ready, class GiveUp>
bool watch(const Ready& ready, const GiveUp& give_up) {
  do {
    for (int i = 0; i < 64; ++i) {
      if (ready()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
    std::this_thread::yield();
  } while (!give_up());
  return false;
}

// OpenMP would do this job, but its idle threads spin and it hangs in a forked child.
class Pool {
 public:
  using Work = std::function<void(int seat)>;

  // Runs `work` here in seat 0, and on helpers in seats up to `helpers`. `work` returns once
  // nothing is left to start, so a helper that wakes late is not waited for.
  void run(int helpers, const Work& work) {
    const std::unique_lock<std::mutex> turn(in_use_, std::try_to_lock);
    if (!turn) return work(0);
    grow_to(helpers);
    work_ = &work;
    offer_ = ++round_ * kMostThreads + helpers;
    wake(helpers);
    work(0);
    offer_ = 0;
    // At most one piece of work remains, which is shorter than a sleep and a wake.
    watch([&] { return working_ == 0; }, [] { return false; });
  }

  void wake(int helpers) {
    if (helpers < 1 || sleeping_ <= std::max(size_ - helpers, 0)) return;
    {
      const std::lock_guard<std::mutex> lock(mutex_);
    }
    wake_.notify_all();
  }

  std::atomic<int> bursts{0};

 private:
  void grow_to(int helpers) {
    try {
      for (; size_ < helpers; ++size_)
        std::thread([this, seat = size_ + 1] { serve(seat); }).detach();
    } catch (const std::system_error&) {
      // At the process's limit of threads, those that exist do the work.
    }
  }

  void serve(int seat) {
    for (uint64_t served = 0, offer = 0;; served = offer) {
      const auto wanted = [&] {
        offer = offer_;
        return offer != served && static_cast<int>(offer % kMostThreads) >= seat;
      };
      const auto deadline = std::chrono::steady_clock::now() + kLongestWatch;
      const auto idle = [&] { return bursts <= 0 || std::chrono::steady_clock::now() > deadline; };
      if (bursts <= 0 || !watch(wanted, idle)) {
        std::unique_lock<std::mutex> lock(mutex_);
        ++sleeping_;
        // Woken too late for one job of a burst, it watches for the next.
        if (!wanted()) wake_.wait(lock);
        --sleeping_;
        if (!wanted()) {
          offer = served;
          continue;
        }
      }
      ++working_;
      if (offer_ == offer) (*work_)(seat);
      --working_;
    }
  }

  std::mutex in_use_, mutex_;
  std::condition_variable wake_;
  const Work* work_ = nullptr;
  uint64_t round_ = 0;
  std::atomic<uint64_t> offer_{0};  // The round and its number of helpers, or 0 for no work.
  std::atomic<int> size_{0}, working_{0}, sleeping_{0};
};

// Never destroyed, because its threads sleep in it until the process ends. A forked child has none
// of those threads and starts afresh.
Pool* pool = [] {
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
  return new Pool;
}();

// The pieces that one thread starts with. It gets the same part of each range, whose data is then
// still in its cache, and helps with the others' when it is done.
struct alignas(64) Share {
  std::atomic<int64_t> next;
  int64_t end;
};

}  // namespace

void begin_burst(int threads) {
  ++pool->bursts;
  pool->wake(threads - 1);
}

void end_burst() { --pool->bursts; }

void parallel_for(int64_t count, int64_t grain, int threads,
                  const std::function<void(int64_t, int64_t)>& body) {
  const int64_t pieces = divide_up(count, grain);
  const int seats = std::min<int64_t>({threads, pieces, kMostThreads});
  if (seats <= 1) {
    for (int64_t begin = 0; begin < count; begin += grain)
      body(begin, std::min(begin + grain, count));
    return;
  }
  Share shares[kMostThreads];
  for (int seat = 0; seat < seats; ++seat) {
    shares[seat].next.store(divide_up<int64_t>(pieces * seat, seats), std::memory_order_relaxed);
    shares[seat].end = divide_up<int64_t>(pieces * (seat + 1), seats);
  }
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  const auto work = [&](int seat) {
    try {
      for (int turn = 0; turn < seats; ++turn) {
        Share& share = shares[(seat + turn) % seats];
        for (int64_t piece; !failed && (piece = share.next++) < share.end;) {
          body(piece * grain, std::min((piece + 1) * grain, count));
        }
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  pool->run(seats - 1, std::cref(work));
  if (failure) std::rethrow_exception(failure);
}

}  // namespace cvlearnedkp
