#include "prws/server/queue_delay_monitor.hpp"

#include "prws/net/socket.hpp"
#include "prws/telemetry/error_log.hpp"

namespace prws::server {

void QueueDelayMonitor::sample_delay(const Connection& connection, Duration max_wait, Instant now) {
  // Only an idle connection is certain to have had no unread input earlier.
  const http::WaitState wait = connection.wait;
  if (wait.reason != http::WaitReason::idle || now - wait.since < max_wait ||
      max_wait == Duration() || connection.ownership.has_events(os::peer_closed) ||
      now < next_sample_.load()) {
    return;
  }
  next_sample_ = now + max_wait / 8;
  const Duration queue_delay = net::get_tcp_progress(connection.socket).since_last_ack;
  if (queue_delay < max_wait) return;
  overload_end_ = now + max_wait / 2;

  static telemetry::LogRateLimiter log_limiter(1);
  telemetry::log_rate_limited(log_limiter,
                              "overloaded: a request waited {} ms to be read (accept.max_wait); "
                              "accepting fewer connections",
                              queue_delay / 1ms);
}

}  // namespace prws::server
