#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <thread>

#include "prws/os/clock.hpp"

namespace prws::engine {

class TimerThread;

// A one-shot timer whose deadline any thread may move earlier without a lock. It is disarmed before
// its callback runs, so a deadline that is set during the callback is kept.
class Timer {
 public:
  Timer(TimerThread& timers, std::function<void(Instant now)> callback)
      : timers_(timers), callback_(std::move(callback)) {}

  // Costs one atomic load if the current deadline is not later than `deadline`.
  void schedule_by(Instant deadline) {
    if (deadline < deadline_.load()) advance_deadline(deadline);
  }

 private:
  friend TimerThread;
  void advance_deadline(Instant deadline);

  TimerThread& timers_;
  std::function<void(Instant)> callback_;
  std::atomic<Instant> deadline_ = Instant::max();
};

// The thread that runs the timer callbacks. It sleeps until the earliest deadline, or indefinitely
// if there is none.
class TimerThread {
 public:
  ~TimerThread() { stop(); }

  // Call only before `start`.
  Timer& add(std::function<void(Instant now)> callback);

  void start();
  void stop();

 private:
  friend Timer;
  void run();
  void notify_thread();

  std::deque<Timer> timers_;
  std::atomic<std::uint32_t> change_count_ =
      0;  // read before the deadlines; a change ends the wait
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace prws::engine
