#include "prws/server/connection.hpp"

#include "prws/net/socket.hpp"
#include "prws/net/transfers.hpp"

namespace prws::server {

void Connection::record_read(ssize_t result, std::size_t requested_size) {
  if (result == 0) return;  // the end of the input stays readable
  const auto size = static_cast<std::size_t>(std::max<ssize_t>(result, 0));
  if (net::has_emptied_socket(size, requested_size, ownership.has_events(os::peer_closed))) {
    ownership.clear_events(os::readable);
  }
  telemetry::count(telemetry::Counter::received_bytes, size);
}

void Connection::check_send_progress(Duration send_timeout, Instant now) {
  // A TLS or HTTP/2 client sends while it reads. After a close, that would reset the connection and
  // destroy the end of the last response.
  if (session &&
      (wait.reason == http::WaitReason::idle || wait.reason == http::WaitReason::lingering) &&
      net::get_unacknowledged_size(socket) > 0 &&
      net::get_tcp_progress(socket).since_sent < send_timeout) {
    wait.since = now;
  }
  if (wait.reason != http::WaitReason::socket_write) return;
  const net::TcpProgress progress = net::get_tcp_progress(socket);
  const auto total_size = static_cast<std::uint32_t>(progress.acknowledged);
  if (total_size - std::exchange(acknowledged_size, total_size) >= http::min_progress_size) {
    wait.since = std::max(wait.since, now - progress.since_sent);
  }
}

void Connection::set_notsent_lowat(bool is_limited) {
  constexpr int max_unsent_size = 128 << 10;
  if (has_notsent_lowat == is_limited) return;
  has_notsent_lowat = is_limited;
  net::set_notsent_lowat(socket, is_limited ? max_unsent_size : 0);
}

}  // namespace prws::server
