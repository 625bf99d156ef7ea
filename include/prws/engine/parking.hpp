#pragma once

#include <atomic>
#include <cstdint>

#include "prws/engine/stage.hpp"
#include "prws/os/thread.hpp"

namespace prws::engine {

// Suspends one worker until it has work. There is no timeout, so no wake-up may be lost:
//
//   worker                             producer
//   1. sets `is_parked_`               a. publishes the work
//   2. checks for work again           b. clears `is_parked_`, and wakes the worker if it was set
//   3. sleeps if there is none
//
// All four accesses are sequentially consistent, so either 2 follows a and sees the work, or b
// follows 1 and sees the flag. A wake-up between 2 and 3 is not lost: the futex compares the flag,
// and EventSource::interrupt also ends the next wait.
//
// "Work" is every condition that step 2 checks: a queued task together with a free permit, work in
// the event source, or a stop request. So pushing a task, releasing a permit, raising the permit
// limit and requesting a stop are each a step a, and each must be followed by a step b.
class Parking {
 public:
  // Returns true if it slept. An event source is polled whether or not the worker sleeps.
  bool park_unless(auto has_work, EventSource* event_source) {
    is_parked_ = 1;
    const bool should_sleep = !has_work();
    if (event_source != nullptr) {
      event_source->wait(should_sleep);
    } else if (should_sleep) {
      os::futex_wait(is_parked_, 1);
    }
    is_parked_ = 0;
    return should_sleep;
  }

  // Returns true if this call woke the worker.
  bool unpark(EventSource* event_source) {
    if (!is_parked() || is_parked_.exchange(0) == 0) return false;
    if (event_source != nullptr) {
      event_source->interrupt();
    } else {
      os::futex_wake(is_parked_);
    }
    return true;
  }

  bool is_parked() const { return is_parked_ != 0; }

 private:
  std::atomic<std::uint32_t> is_parked_ = 0;
};

}  // namespace prws::engine
