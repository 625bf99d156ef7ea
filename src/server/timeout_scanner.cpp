#include "prws/server/timeout_scanner.hpp"

#include "prws/server/connection_manager.hpp"

namespace prws::server {

TimeoutScanner::TimeoutScanner(ConnectionManager& connections,
                               const config::SettingsStore& settings, engine::TimerThread& timers)
    : connections_(connections),
      settings_(settings),
      timer_(timers.add([this](Instant now) { scan(now); })) {}

void TimeoutScanner::scan(Instant now) {
  const config::SettingsSnapshot settings = settings_.get_snapshot();
  const Timeouts timeouts(*settings, connections_.is_draining());
  Instant next_deadline = Instant::max();
  engine::Batch overdue;
  connections_.get_table().for_each([&](Connection& connection) {
    const Instant deadline = timeouts.get_deadline(connection.get_earliest_wait());
    next_deadline = std::min(next_deadline, deadline);
    if (deadline <= now && connection.ownership.signal(woken)) overdue.push(connection);
  });
  connections_.queue_connections(std::move(overdue));

  OverloadManager& overload_manager = connections_.get_overload_manager();
  overload_manager.evict_for_memory(now);
  if (overload_manager.needs_memory_eviction()) next_deadline = now;
  if (next_deadline != Instant::max())
    schedule_scan(std::max(next_deadline, now + min_scan_interval));
}

}  // namespace prws::server
