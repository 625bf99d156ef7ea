#include "prws/server/overload_manager.hpp"

#include "prws/os/epoll.hpp"
#include "prws/server/connection_manager.hpp"
#include "prws/telemetry/error_log.hpp"

namespace prws::server {
namespace {

// Within a second, a connection may have a request in flight. A slow reader shows no progress for
// several seconds, because TCP reopens its window only in large steps.
bool has_waited_long_enough(http::WaitState wait, Instant now) {
  return now - wait.since >= (wait.reason == http::WaitReason::socket_write ? 10s : 1s);
}

}  // namespace

bool OverloadManager::evict_idle_connections(Instant now) {
  return evict_throttled(Resource::connections, next_connection_eviction_, now);
}

void OverloadManager::evict_for_memory(Instant now) {
  while (needs_memory_eviction() &&
         evict_oldest(Resource::memory, get_eviction_batch_size(), now) > 0) {
  }
}

bool OverloadManager::reserve_session_memory(util::MemoryReservation& reservation, std::size_t size,
                                             Instant now) {
  while (!reservation.try_resize(session_memory_, size)) {
    if (evict_throttled(Resource::sessions, next_session_eviction_, now)) continue;
    static telemetry::LogRateLimiter log_limiter(1);
    telemetry::log_rate_limited(log_limiter,
                                "closing a new connection: TLS and HTTP/2 sessions use {} MiB, a "
                                "quarter of the usable memory",
                                session_memory_.get_limit() >> 20);
    return false;
  }
  return true;
}

std::size_t OverloadManager::get_max_write_size() const {
  if (!connection_memory.is_above(50)) return max_write_size;
  return connection_memory.is_above(75) ? 4 << 10 : 16 << 10;
}

// Several at once, because finding them costs a scan of the table.
std::size_t OverloadManager::get_eviction_batch_size() const {
  return connections_.get_open_count() / 32 + 1;
}

bool OverloadManager::evict_throttled(Resource resource, std::atomic<Instant>& next_attempt,
                                      Instant now) {
  if (now < next_attempt.load()) return false;
  const std::size_t batch_size = get_eviction_batch_size();
  const std::size_t closed_count = evict_oldest(resource, batch_size, now);
  if (closed_count < batch_size) next_attempt = now + TimeoutScanner::min_scan_interval;
  return closed_count > 0;
}

std::size_t OverloadManager::evict_oldest(Resource resource, std::size_t count, Instant now) {
  std::vector<std::pair<Instant, Connection*>> candidates;
  connections_.get_table().for_each([&](Connection& connection) {
    const http::WaitState wait = connection.get_earliest_wait();
    if (is_evictable(wait.reason, resource) && has_waited_long_enough(wait, now) &&
        (resource != Resource::sessions || connection.has_session_memory())) {
      candidates.emplace_back(wait.since, &connection);
    }
  });
  count = std::min(count, candidates.size());
  std::ranges::nth_element(candidates, candidates.begin() + static_cast<std::ptrdiff_t>(count));

  engine::Batch active;
  std::size_t closed_count = 0;
  for (const auto& [since, connection] : std::span(candidates).first(count)) {
    if (!connection->ownership.signal(evicted)) continue;
    connection->ownership.clear_events(evicted);
    if (confirm_eviction(*connection, now)) {
      connections_.close_connection(*connection, telemetry::CloseReason::evicted, now);
      ++closed_count;
    } else {
      active.push(*connection);
    }
  }
  connections_.queue_connections(std::move(active));
  return closed_count;
}

bool OverloadManager::confirm_eviction(Connection& connection, Instant now) const {
  http::WaitState wait = connection.get_earliest_wait();
  if (wait.reason == http::WaitReason::idle) {
    connection.ownership.add_events(os::poll_events(connection.socket));
    if (connection.ownership.has_events(os::readable)) return false;
  }
  if (wait.reason == connection.wait.reason) {
    connection.check_send_progress(send_timeout_, now);
    wait = connection.wait;
  }
  const bool is_waiting_for_client = is_evictable(wait.reason, Resource::sessions);
  return is_waiting_for_client && has_waited_long_enough(wait, now);
}

}  // namespace prws::server
