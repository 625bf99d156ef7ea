#pragma once

#include <boost/intrusive/list.hpp>
#include <functional>
#include <mutex>
#include <variant>

#include "prws/codec/client_codec.hpp"
#include "prws/engine/timer.hpp"
#include "prws/upstream/server.hpp"

namespace prws::upstream {

// Work for the monitor stage, which runs it and deletes it. It may block on the network.
struct MonitorJob final : engine::Task {
  std::function<void()> run;
};

// What all groups share.
struct GroupContext {
  SocketWatcher watcher;
  engine::Timer& maintenance_timer;
  std::function<void(http::ConnectionId)> wake_connection;
  std::function<void(MonitorJob&)> submit_job;
  std::atomic<std::size_t> max_sockets = 0;
  std::atomic<bool> is_stopping = false;
};

// A request's claim on upstream.max_requests.
struct Permit : boost::intrusive::list_base_hook<> {
  enum class State : std::uint8_t { none, queued, granted };

  http::ConnectionId connection = -1;  // to wake when a queued permit is granted
  std::atomic<State> state = State::none;
};

// The servers that a path's requests are balanced over, and the queue in front of them.
// Thread-safe. group.cpp serves requests, and group_monitor.cpp runs DNS and the health checks.
class Group : public std::enable_shared_from_this<Group> {
 public:
  struct Request {
    std::span<const std::string> disabled;           // upstream.disabled
    std::span<const Server* const> excluded;         // they have failed this request
    Duration max_idle_time = Server::max_idle_time;  // of a connection to reuse
    Instant now;
  };

  struct Selection {
    std::shared_ptr<Server> server;
    std::unique_ptr<Connection> connection;  // null if a new one is needed
  };

  Group(routing::UpstreamGroupOptions group_options, GroupContext& group_context);

  // Grants or queues the permit. It leaves the state `none` if the queue is full.
  void acquire_permit(Permit& permit);
  void release_permit(Permit& permit);

  // The server with the fewest requests in progress. Each success needs a `release_server`.
  std::variant<Selection, Failure> select_server(const Request& request);
  void record_response(Server& server, unsigned status_code, Duration latency);
  void record_failure(Server& server, const Failure& failure, Instant now);

  // `connection` is null unless it can be reused.
  void release_server(Server& server, std::unique_ptr<Connection> connection, Instant now);

  // Starts a connect. On failure, returns null and sets errno.
  std::unique_ptr<Connection> open_connection(const Server& server, SocketWatcher* watcher) const;
  std::unique_ptr<codec::ClientCodec> create_codec() const;

  // Retires idle connections and starts the jobs that are due. Returns when it is next needed.
  Instant run_maintenance(Instant now);

  // A group that the config has dropped serves only its remaining requests.
  void set_configured(bool is_configured);
  bool is_configured() const { return is_configured_; }

  std::vector<ServerReport> get_reports(std::span<const std::string> disabled, Instant now) const;

  const routing::UpstreamGroupOptions options;
  GroupContext& context;

 private:
  // One URL. It has a server for each of its addresses.
  struct Target {
    const routing::UpstreamUrl* url = nullptr;
    bool needs_dns = false;
    std::string dns_error = {};
  };

  bool can_grant_permit() const { return is_ready_ && granted_count_ < options.max_requests; }
  void grant_queued_permits();
  Failure describe_missing_server(const Request& request) const;

  // group_monitor.cpp
  void submit_job(std::function<void()> run);
  void request_refresh(Duration min_age, Instant now);
  void refresh();
  void load_tls_context();
  void update_servers(Target& target, const std::vector<net::IpAddress>& addresses);
  std::optional<Failure> check_health(const Server& server) const;

  mutable std::mutex mutex_;
  std::vector<Target> targets_;
  std::vector<std::shared_ptr<Server>> servers_;
  std::size_t next_server_index_ = 0;  // for round robin among equally loaded servers
  unsigned granted_count_ = 0;
  boost::intrusive::list<Permit> queue_;

  std::shared_ptr<const tls::ClientContext> tls_context_;
  std::string tls_error_;
  bool has_tls_ = false;
  bool must_load_tls_context_ = false;
  bool needs_dns_ = false;
  bool is_ready_ = false;  // false until the first lookup, and the first load of the CA file, end
  bool is_refreshing_ = false;
  Instant last_refresh_time_;
  std::atomic<bool> is_configured_ = false;
};

}  // namespace prws::upstream
