#pragma once

#include <algorithm>

#include "prws/os/clock.hpp"

namespace prws::server {

// Decides whether a read worker pauses before it polls again, like interrupt coalescing in a
// network card. A batch has a fixed cost of about one request, so fewer and larger batches are
// cheaper. It pauses only if all of these hold:
//
// - The pause is short compared with the time between a response and that client's next request.
// - The pause is long enough to repay its timer, which is expensive in some virtual machines.
// - The request rate is so high that the pause collects more than one request.
// - The last batch took little time. A saturated worker has large batches anyway.
class PollCoalescer {
 public:
  // A poll has returned a connection that had waited for `wait_time`.
  void record_event(Duration wait_time) {
    sample_.min_wait = std::min(sample_.min_wait, wait_time);
    sample_.total_wait += wait_time;
    ++sample_.event_count;
  }

  // The same for an upstream's response. A fast one does not forbid a pause, since no client's rate
  // depends on it alone.
  void record_upstream_event(Duration wait_time) {
    sample_.total_wait += wait_time;
    ++sample_.event_count;
  }

  // After each poll, and its calls to `record_event`.
  void record_poll(Instant now, Duration max_pause) {
    last_poll_time_ = now;
    const auto& [start_time, min_wait, total_wait, event_count] = sample_;
    if (now - start_time < min_sample_duration) return;
    const Duration mean_wait = total_wait / std::max(event_count, 1);
    const Duration allowed_pause = std::min(min_wait / 2, mean_wait / 6);
    pause_ = std::min(allowed_pause, max_pause);
    if (allowed_pause < min_pause ||
        pause_ * event_count < min_events_per_pause * (now - start_time))
      pause_ = {};
    sample_ = {now};
  }

  bool is_active() const { return pause_ != Duration(); }
  Duration get_pause(Instant now) const {
    return now - last_poll_time_ < 4 * pause_ ? pause_ : Duration();
  }

 private:
  static constexpr Duration min_sample_duration = 1ms;
  static constexpr Duration min_pause = 50us;
  static constexpr double min_events_per_pause = 1.5;

  // The events from which the next pause is computed.
  struct Sample {
    Instant start_time;
    Duration min_wait = Duration::max();
    Duration total_wait{};
    int event_count = 0;
  };

  Duration pause_{};
  Instant last_poll_time_;
  Sample sample_;
};

}  // namespace prws::server
