#include "prws/engine/timer.hpp"

#include "prws/os/thread.hpp"
#include "prws/util/assert.hpp"

namespace prws::engine {

void Timer::advance_deadline(Instant deadline) {
  for (Instant current = deadline_; deadline < current;) {
    if (deadline_.compare_exchange_weak(current, deadline)) return timers_.notify_thread();
  }
}

Timer& TimerThread::add(std::function<void(Instant now)> callback) {
  PRWS_ASSERT(!thread_.joinable());
  return timers_.emplace_back(*this, std::move(callback));
}

void TimerThread::start() {
  thread_ = os::start_thread("prws-timer", [this] { run(); });
}

void TimerThread::stop() {
  is_stopping_ = true;
  notify_thread();
  if (thread_.joinable()) thread_.join();
}

void TimerThread::notify_thread() {
  ++change_count_;
  os::futex_wake(change_count_);
}

void TimerThread::run() {
  for (std::uint32_t change_count = change_count_; !is_stopping_; change_count = change_count_) {
    Instant next = Instant::max();
    for (Timer& timer : timers_) {
      if (const Instant now = Clock::now(); timer.deadline_.load() <= now) {
        timer.deadline_ = Instant::max();
        timer.callback_(now);
      }
      next = std::min(next, timer.deadline_.load());
    }
    os::futex_wait(change_count_, change_count, next);
  }
}

}  // namespace prws::engine
