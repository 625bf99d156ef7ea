#pragma once

#include <atomic>

#include "prws/server/queue_delay_monitor.hpp"
#include "prws/server/state_machine.hpp"

namespace prws::server {

class ConnectionManager;

// Tracks the resources that connections share, and closes the connections that have waited longest
// when one runs short. Thread-safe.
class OverloadManager {
 public:
  explicit OverloadManager(ConnectionManager& connections) : connections_(connections) {}

  void apply_settings(const config::Settings& settings) {
    connection_memory.set_limit(settings.connection_memory);
    session_memory_.set_limit(settings.session_memory);
    send_timeout_ = settings.send_timeout;
  }

  // Closes some connections that wait for a request. Returns false if there are none.
  bool evict_idle_connections(Instant now);

  // Eviction starts below the limit, so that new connections can still reserve memory.
  bool needs_memory_eviction() const { return connection_memory.is_above(75); }
  void evict_for_memory(Instant now);

  // For the state of TLS and HTTP/2. It evicts other such connections if necessary.
  bool reserve_session_memory(util::MemoryReservation& reservation, std::size_t size, Instant now);

  // For the owner of a connection that was selected for eviction: false if it has become active.
  bool confirm_eviction(Connection& connection, Instant now) const;

  // How much to encode for one write. What the socket does not accept has to be kept.
  std::size_t get_max_write_size() const;

  // A stalled response holds megabytes of the kernel's TCP memory, which the whole machine shares.
  // So when there are many, every socket gets TCP_NOTSENT_LOWAT.
  bool has_many_stalled_connections() const { return stalled_count_ >= 64; }

  // These two are for the connection's owner.
  void update_stalled_count(Connection& connection) {
    const bool is_stalled = connection.wait.reason == http::WaitReason::socket_write;
    if (is_stalled == connection.is_stalled) return;
    connection.is_stalled = is_stalled;
    is_stalled ? ++stalled_count_ : --stalled_count_;
  }
  void clear_pending_hello(Connection& connection) {
    if (connection.has_pending_hello) --pending_hello_count;
    connection.has_pending_hello = false;
  }

  static constexpr std::size_t max_write_size = 64 << 10;

  alignas(64) util::MemoryBudget connection_memory;
  QueueDelayMonitor queue_delay;
  std::atomic<std::size_t> pending_hello_count = 0;  // ClientHellos that have no response yet

 private:
  bool evict_throttled(Resource resource, std::atomic<Instant>& next_attempt, Instant now);
  std::size_t evict_oldest(Resource resource, std::size_t count, Instant now);
  std::size_t get_eviction_batch_size() const;

  ConnectionManager& connections_;
  util::MemoryBudget session_memory_;
  std::atomic<Duration> send_timeout_{};
  std::atomic<Instant> next_connection_eviction_{};
  std::atomic<Instant> next_session_eviction_{};
  alignas(64) std::atomic<std::size_t> stalled_count_ = 0;
};

}  // namespace prws::server
