#include "prws/server/listen_backlog.hpp"

#include <algorithm>

#include "prws/net/socket.hpp"
#include "prws/telemetry/error_log.hpp"

namespace prws::server {
namespace {

constexpr double min_backlog = 32;

// Dropped SYNs are retransmitted after a second, and would fill a backlog that was restored sooner.
constexpr Duration restore_delay = 1500ms;

}  // namespace

void ListenBacklogController::adjust_backlog(unsigned count, int last_socket, Duration max_wait,
                                             Instant now) {
  accepted_count_ += count;
  const Duration interval = now - last_adjustment_.load();
  if (max_wait == Duration() || interval < max_wait / 4) return;
  last_adjustment_ = now;
  const double accept_rate = accepted_count_.exchange(0) / to_seconds(interval);
  const Duration queue_delay = net::get_tcp_progress(last_socket).since_last_ack;
  if (queue_delay < (restore_time_.load() == Instant::max() ? max_wait : max_wait / 4)) return;

  // Two estimates of the accept rate. The first is too low after an idle period,
  // and the second while the queue shrinks.
  const double rate =
      std::max(accept_rate, net::get_accept_queue_length(listener_) / to_seconds(queue_delay));
  const double length =
      std::min<double>(std::max(rate * to_seconds(max_wait), min_backlog), backlog_);
  // TCP_DEFER_ACCEPT would admit more clients than the queue holds, and those would retransmit
  // their requests long after their timeouts.
  net::set_listen_backlog(listener_, static_cast<unsigned>(length), false);
  restore_time_ = now + restore_delay;

  static telemetry::LogRateLimiter log_limiter(1);
  telemetry::log_rate_limited(log_limiter,
                              "overloaded: a connection waited {} ms to be accepted "
                              "(accept.max_wait); reducing the listen backlog",
                              queue_delay / 1ms);
}

void ListenBacklogController::restore_backlog(Instant now) {
  Instant due = restore_time_;
  if (due != Instant::max() && due <= now &&
      restore_time_.compare_exchange_strong(due, Instant::max())) {
    net::set_listen_backlog(listener_, backlog_, true);
  }
}

}  // namespace prws::server
