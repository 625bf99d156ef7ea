#pragma once

#include <map>

#include "prws/routing/router.hpp"
#include "prws/upstream/group.hpp"

namespace prws::upstream {

// Owns the upstream groups. A group, with its connections and its servers' health, outlives a
// reload that leaves its options unchanged. Thread-safe.
class UpstreamManager {
 public:
  struct Dependencies {
    engine::PollerShards& shards;
    engine::TimerThread& timers;
    unsigned max_descriptors;
    std::function<void(http::ConnectionId)> wake_connection;
    std::function<void(MonitorJob&)> submit_job;
  };

  explicit UpstreamManager(Dependencies dependencies);

  void apply_settings(const routing::Router& router, std::size_t max_sockets);

  std::shared_ptr<Group> get_group(const routing::Policy& policy, Instant now);

  // For a poller's thread, with the events of a socket that is not a parked client's. Returns the
  // client connection to wake, if there is one.
  std::optional<http::ConnectionId> record_events(int socket, os::Events events, Instant now) {
    const http::ConnectionId lessee = context_.watcher.record_events(socket, events);
    if (lessee == SocketWatcher::pool)
      context_.maintenance_timer.schedule_by(now + min_maintenance_interval);
    return lessee >= 0 ? std::optional(lessee) : std::nullopt;
  }

  std::size_t get_open_count() const { return context_.watcher.open_count; }
  std::vector<ServerReport> get_reports(std::span<const std::string> disabled) const;

  // Ends the health checks that are running.
  void stop() { context_.is_stopping = true; }

 private:
  static constexpr Duration min_maintenance_interval = 10ms;

  void run_maintenance(Instant now);
  Instant remove_expired_groups(Instant now);
  std::vector<std::shared_ptr<Group>> list_groups() const;

  GroupContext context_;
  mutable std::mutex mutex_;
  std::map<std::uint64_t, std::shared_ptr<Group>> groups_;  // by Policy::upstream_group_id
  std::map<std::uint64_t, Instant> expiry_times_;  // of the groups that a request has created
};

}  // namespace prws::upstream
