#include "parallel.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include "host_device.h"

namespace cvlearnedkp {
namespace {

// OpenMP would do this job, but its idle threads spin and it hangs in a forked child.
class Pool {
 public:
  // Runs `work` here and on up to `helpers` other threads. `work` returns once nothing is left to
  // start, so a helper that wakes late is not waited for.
  void run(int helpers, const std::function<void()>& work) {
    const std::unique_lock<std::mutex> turn(in_use_, std::try_to_lock);
    if (!turn) return work();
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      grow_to(helpers);
      work_ = &work;
      vacancies_ = helpers;
    }
    wake_.notify_all();
    work();
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      vacancies_ = 0;
    }
    // At most one piece of work remains, which is shorter than a sleep and a wake.
    while (working_ > 0) std::this_thread::yield();
  }

 private:
  void grow_to(int helpers) {
    try {
      for (; size_ < helpers; ++size_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // At the process's limit of threads, those that exist do the work.
    }
  }

  void serve() {
    std::unique_lock<std::mutex> lock(mutex_);
    for (;;) {
      wake_.wait(lock, [this] { return vacancies_ > 0; });
      --vacancies_;
      ++working_;
      const auto* work = work_;
      lock.unlock();
      (*work)();
      --working_;
      lock.lock();
    }
  }

  std::mutex in_use_, mutex_;
  std::condition_variable wake_;
  const std::function<void()>* work_ = nullptr;
  int size_ = 0, vacancies_ = 0;
  std::atomic<int> working_{0};
};

// Never destroyed, because its threads sleep in it until the process ends. A forked child has none
// of those threads and starts afresh.
Pool* pool = [] {
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
  return new Pool;
}();

}  // namespace

void parallel_for(int64_t count, int64_t grain, int threads,
                  const std::function<void(int64_t, int64_t)>& body) {
  std::atomic<int64_t> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  const std::function<void()> work = [&] {
    try {
      for (int64_t begin; !failed && (begin = next.fetch_add(grain)) < count;) {
        body(begin, std::min(begin + grain, count));
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  const int64_t useful = std::min<int64_t>(threads, divide_up(count, grain));
  useful > 1 ? pool->run(useful - 1, work) : work();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace cvlearnedkp
