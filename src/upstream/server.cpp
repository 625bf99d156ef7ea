#include "prws/upstream/server.hpp"

#include "prws/net/socket.hpp"
#include "prws/net/unix_socket.hpp"
#include "prws/telemetry/error_log.hpp"

namespace prws::upstream {
namespace {

constexpr Duration min_down_time = 2s;
constexpr Duration max_down_time = 30s;

// One request can make a healthy server fail, but not its connect.
unsigned get_failure_threshold(telemetry::UpstreamError error) {
  using enum telemetry::UpstreamError;
  return error == connect_failed || error == connect_timeout || error == tls_failed ? 1 : 3;
}

}  // namespace

Server::Server(routing::UpstreamUrl server_url, const net::Address& server_address)
    : url(std::move(server_url)),
      address(server_address),
      name(url.unix_path.empty() ? address.to_string() : url.text),
      counters_(telemetry::UpstreamCounters::acquire_instance(name)) {}

os::Descriptor Server::start_connect() const {
  if (!url.unix_path.empty()) return net::connect_unix(url.unix_path, false);
  os::Descriptor socket = net::start_connect(address);
  if (socket) net::set_no_delay(socket.get());
  return socket;
}

bool Server::is_listed_in(std::span<const std::string> names) const {
  return std::ranges::any_of(
      names, [&](const std::string& other) { return other == name || other == url.text; });
}

// When a server's down time is over, one request tests it, and the others wait for the result.
void Server::record_request(Instant now) {
  ++active_count;
  ++request_count_;
  ++counters_->attempt_count;
  if (down_time_ != Duration() && now >= down_until_) {
    down_time_ = std::min(2 * down_time_, max_down_time);
    down_until_ = now + down_time_;
  }
}

void Server::record_response(unsigned status_code, Duration latency) {
  counters_->record_response(status_code, latency);
  mean_latency_ =
      mean_latency_ == Duration() ? latency : mean_latency_ + (latency - mean_latency_) / 8;
  consecutive_failure_count_ = 0;
  if (std::exchange(down_time_, {}) == Duration()) return;
  down_until_ = {};
  static telemetry::LogRateLimiter log_limiter;
  if (log_limiter.try_acquire())
    telemetry::log(telemetry::Level::info, "upstream {} responds again", name);
}

void Server::record_failure(const Failure& failure, Instant now) {
  ++failure_count_;
  ++counters_->failure_count;
  last_failure_time_ = now;
  set_last_error(failure);
  if (++consecutive_failure_count_ < get_failure_threshold(failure.error) ||
      down_time_ != Duration())
    return;
  down_time_ = min_down_time;
  down_until_ = now + down_time_;
  static telemetry::LogRateLimiter log_limiter;
  telemetry::log_rate_limited(log_limiter, "upstream {} is down: {}", name, last_error_);
}

void Server::record_health_check(const std::optional<Failure>& failure) {
  if (failure) {
    set_last_error({failure->error, "health check: " + failure->detail});
    if (++failed_check_count_ == 2)
      telemetry::log(telemetry::Level::warning, "upstream {} is down: {}", name, last_error_);
    return;
  }
  if (std::exchange(failed_check_count_, 0) >= 2)
    telemetry::log(telemetry::Level::info, "upstream {} passes its health check again", name);
  consecutive_failure_count_ = 0;
  down_time_ = {};
  down_until_ = {};
}

void Server::set_last_error(const Failure& failure) {
  last_error_ = fmt::format("{}: {}", telemetry::get_name(failure.error), failure.detail);
}

std::unique_ptr<Connection> Server::take_idle_connection(Duration max_age, Instant now) {
  while (!idle_connections_.empty() && now - idle_connections_.back()->idle_since < max_age) {
    std::unique_ptr<Connection> connection = std::move(idle_connections_.back());
    idle_connections_.pop_back();
    if (connection->is_quiet()) return connection;
  }
  return nullptr;
}

void Server::add_idle_connection(std::unique_ptr<Connection> connection, Instant now) {
  if (!connection->watch_socket(SocketWatcher::pool, os::readable) || !connection->is_quiet())
    return;
  connection->idle_since = now;
  idle_connections_.push_back(std::move(connection));
}

Instant Server::retire_idle_connections(Instant now) {
  std::erase_if(idle_connections_, [&](const std::unique_ptr<Connection>& connection) {
    return now >= connection->idle_since + max_idle_time || !connection->is_quiet();
  });
  return idle_connections_.empty() ? Instant::max()
                                   : idle_connections_.front()->idle_since + max_idle_time;
}

ServerReport Server::get_report(std::span<const std::string> disabled, Instant now) const {
  const bool is_healthy = is_up(now) && down_time_ == Duration();
  return {url.text,
          name,
          is_listed_in(disabled) ? "disabled"
          : is_healthy           ? "up"
                                 : "down",
          active_count,
          idle_connections_.size(),
          request_count_,
          failure_count_,
          mean_latency_,
          last_error_,
          counters_};
}

}  // namespace prws::upstream
