#pragma once

#include <memory>
#include <string>
#include <vector>

#include "prws/net/address.hpp"
#include "prws/routing/upstream_options.hpp"
#include "prws/telemetry/upstream_counters.hpp"
#include "prws/upstream/connection.hpp"

namespace prws::upstream {

// What `prws ctl upstreams` and the metrics show about one server.
struct ServerReport {
  std::string url;
  std::string address;
  std::string state;  // "up", "down", "disabled" or "unresolved"
  std::size_t active_count = 0;
  std::size_t idle_count = 0;
  std::uint64_t request_count = 0;
  std::uint64_t failure_count = 0;
  Duration latency{};
  std::string last_error = {};
  std::shared_ptr<const telemetry::UpstreamCounters> counters = {};  // null if it is unresolved
};

// One address of one URL of a group: its health, and its pool of idle connections. The group's
// mutex guards everything that is not const.
class Server {
 public:
  // Node closes an idle connection after 5 s.
  static constexpr Duration max_idle_time = 4s;

  // `address` is unused if the URL names a Unix socket.
  Server(routing::UpstreamUrl server_url, const net::Address& server_address);

  // On failure, returns an invalid descriptor and sets errno. Any thread may call it.
  os::Descriptor start_connect() const;

  bool is_listed_in(std::span<const std::string> names) const;
  bool is_up(Instant now) const { return now >= down_until_ && failed_check_count_ < 2; }
  Instant get_last_failure_time() const { return last_failure_time_; }

  void record_request(Instant now);
  void record_response(unsigned status_code, Duration latency);
  void record_failure(const Failure& failure, Instant now);
  void record_health_check(const std::optional<Failure>& failure);

  // The newest connection that has been idle for less than `max_age`, or null.
  std::unique_ptr<Connection> take_idle_connection(Duration max_age, Instant now);
  void add_idle_connection(std::unique_ptr<Connection> connection, Instant now);

  // Closes those that have expired or that the server has closed. Returns the next expiry.
  Instant retire_idle_connections(Instant now);
  void close_idle_connections() { idle_connections_.clear(); }

  ServerReport get_report(std::span<const std::string> disabled, Instant now) const;

  const routing::UpstreamUrl url;
  const net::Address address;
  const std::string name;  // "127.0.0.1:3000" or "unix:/run/app.sock"

  std::size_t active_count = 0;  // requests in progress, including tunnels
  Instant next_health_check;     // the maximum while a check runs

 private:
  void set_last_error(const Failure& failure);

  const std::shared_ptr<telemetry::UpstreamCounters> counters_;  // shared with other groups
  std::vector<std::unique_ptr<Connection>> idle_connections_;    // oldest first
  Instant down_until_;
  Duration down_time_{};  // zero while the server is considered up
  Instant last_failure_time_;
  unsigned consecutive_failure_count_ = 0;
  unsigned failed_check_count_ = 0;
  std::uint64_t request_count_ = 0;
  std::uint64_t failure_count_ = 0;
  Duration mean_latency_{};  // until the response head, exponentially weighted
  std::string last_error_;
};

}  // namespace prws::upstream
