#pragma once

#include <atomic>

namespace prws::engine {

// A non-blocking counting semaphore. A thread needs a permit to run a stage. Each release happens
// before the next acquisition of that permit, so a stage with one permit needs no other lock.
class ConcurrencyLimiter {
 public:
  // Returns the number of permits in use, including this one, or 0 if none was free.
  unsigned try_acquire() {
    for (unsigned count = active_count_; count < limit_;) {
      if (active_count_.compare_exchange_weak(count, count + 1)) return count + 1;
    }
    return 0;
  }

  void release() { --active_count_; }
  bool has_free_permit() const { return active_count_ < limit_; }
  unsigned get_active_count() const { return active_count_; }

  // Threads that hold permits above a lowered limit finish their current batch.
  void set_limit(unsigned limit) { limit_ = limit; }

 private:
  std::atomic<unsigned> active_count_ = 0;
  std::atomic<unsigned> limit_ = 0;
};

}  // namespace prws::engine
