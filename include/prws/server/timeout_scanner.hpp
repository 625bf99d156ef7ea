#pragma once

#include "prws/config/settings_store.hpp"
#include "prws/engine/timer.hpp"

namespace prws::server {

class ConnectionManager;

// Wakes the connections whose deadline has passed. There is no timer list to keep sorted: a pass
// only publishes when its wait began, and one scan of the table finds the overdue connections. That
// takes a few nanoseconds for each, at most ten times a second, and only when a deadline is due.
class TimeoutScanner {
 public:
  static constexpr Duration min_scan_interval = 100ms;

  TimeoutScanner(ConnectionManager& connections, const config::SettingsStore& settings,
                 engine::TimerThread& timers);

  void schedule_scan(Instant deadline) { timer_.schedule_by(deadline); }

  // The timer thread calls this with the real time. A test can call it with any time.
  void scan(Instant now);

 private:
  ConnectionManager& connections_;
  const config::SettingsStore& settings_;
  engine::Timer& timer_;
};

}  // namespace prws::server
