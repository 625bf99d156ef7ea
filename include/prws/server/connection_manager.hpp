#pragma once

#include <functional>
#include <span>

#include "prws/config/settings_store.hpp"
#include "prws/engine/object_pool.hpp"
#include "prws/engine/poller_shards.hpp"
#include "prws/engine/task_pool.hpp"
#include "prws/handlers/spool.hpp"
#include "prws/os/descriptor_table.hpp"
#include "prws/server/client_limiter.hpp"
#include "prws/server/overload_manager.hpp"
#include "prws/server/request_finalizer.hpp"
#include "prws/server/timeout_scanner.hpp"
#include "prws/upstream/manager.hpp"

namespace prws::server {

// Owns the connections between their pipeline passes. It gives a block to a connection that has
// work, and parks or closes the connection when that block reaches the finalize stage. Thread-safe.
class ConnectionManager {
 public:
  struct Dependencies {
    const config::SettingsStore& settings;
    cache::ReleaseQueue& releases;
    telemetry::LogFile& access_log;
    engine::TimerThread& timers;
    unsigned max_descriptors;
    std::function<void()> wake_reader;                   // a connection is queued
    std::function<void()> on_connection_closed = [] {};  // only with accept.on_close
    engine::PollerShards::Factory create_poller = os::make_poller;
    std::function<void(engine::Batch)> submit_tasks = {};
  };

  explicit ConnectionManager(Dependencies dependencies);

  // Call it after the settings have changed.
  void apply_settings(Instant now);

  // The caller owns the new connection, and must dispatch it. Null if the socket had to be closed.
  Connection* open_connection(int socket, const net::IpAddress& peer, Instant now);

  // Opens and queues a connection that has no client, for `codec` to run a cache fill. Empty if no
  // descriptor is left.
  std::optional<http::ConnectionId> open_fill_connection(std::unique_ptr<codec::ServerCodec> codec,
                                                         Instant now);

  // Applies clients.max_connections, once `connection.peer` is the real client.
  void check_client_limit(Connection& connection);

  // These reserve the memory first, and return false if that is not possible.
  bool start_tls(Connection& connection, std::string_view first_bytes, Instant now);
  bool start_protocol(Connection& connection, codec::Protocol protocol, Instant now);

  // Returns the connection if the caller now owns it, and so must dispatch it.
  Connection* signal_connection(http::ConnectionId id, os::Events events) {
    Connection& connection = table_[id];
    return connection.ownership.signal(events) ? &connection : nullptr;
  }

  // Schedules a pass for each of these connections, on a read worker.
  void wake_connections(std::span<const http::ConnectionId> ids);
  void wake_connections_if(const std::function<bool(const Connection&)>& predicate);

  // Connections that have work and no block: they were woken, used their quantum, or found no
  // block.
  bool has_queued_connections() const {
    return queued_.get_depth() > 0 && blocks_.get_available_count() > 0;
  }
  engine::Batch take_queued_connections();
  void queue_connections(engine::Batch connections);

  // Starts a pass for each connection, and returns the tasks with their first outcomes. A task is a
  // block, or the connection itself during its TLS handshake.
  engine::Batch dispatch_connections(engine::Batch connections, Instant now);

  // These end a pass.
  void finalize_blocks(engine::Batch blocks, Instant now);
  void finalize_handshake(Connection& connection, std::string pending_output,
                          std::optional<telemetry::CloseReason> close_reason, Instant now);

  // For the owner of a connection that has no block.
  void close_connection(Connection& connection, telemetry::CloseReason reason, Instant now);

  // From now on each response is the last of its connection, and the request timeouts are short.
  void start_draining(Instant now);
  bool is_draining() const { return is_draining_; }

  // Only when no other thread is running.
  void close_all_connections(Instant now);
  // A thread that is blocked on a mount outlives the process's exit, and so would every socket.
  void shut_down_all_sockets();

  os::DescriptorTable<Connection>& get_table() { return table_; }
  TimeoutScanner& get_timeout_scanner() { return timeout_scanner_; }
  OverloadManager& get_overload_manager() { return overload_manager_; }
  const OverloadManager& get_overload_manager() const { return overload_manager_; }
  ClientLimiter& get_client_limiter() { return client_limiter_; }
  engine::PollerShards& get_shards() { return shards_; }
  upstream::UpstreamManager& get_upstreams() { return upstreams_; }
  const upstream::UpstreamManager& get_upstreams() const { return upstreams_; }
  handlers::SpoolStore& get_spool_store() { return spool_store_; }
  engine::ObjectPool& get_blocks() { return blocks_; }
  const engine::ObjectPool& get_blocks() const { return blocks_; }
  std::size_t get_open_count() const { return open_count_; }  // of clients
  std::size_t get_fill_count() const { return fill_count_; }

 private:
  struct FinalizeContext;

  void submit_task(engine::Task& task, Outcome outcome) const;
  void check_deadline(Connection& connection, Instant now);
  Outcome start_pass(Block& block);
  void finalize_block(Block& block, FinalizeContext& context);
  void publish_wait(Connection& connection, http::WaitState earliest);
  void park_connection(Connection& connection, FinalizeContext& context);
  void release_connection(Connection& connection, telemetry::CloseReason reason);
  bool reserve_session_memory(Connection& connection, std::size_t size, Instant now);

  Dependencies dependencies_;
  OverloadManager overload_manager_;  // before all that holds a reservation from it
  os::DescriptorTable<Connection> table_;
  engine::PollerShards shards_;
  upstream::UpstreamManager upstreams_;
  handlers::SpoolStore spool_store_;
  ClientLimiter client_limiter_;
  SavedStateStore saved_states_;
  TimeoutScanner timeout_scanner_;
  std::atomic<bool> is_draining_ = false;

  alignas(64) engine::TaskPool queued_;
  alignas(64) engine::ObjectPool blocks_;
  alignas(64) std::atomic<std::size_t> open_count_ = 0;
  std::atomic<std::size_t> fill_count_ = 0;
  std::atomic<std::uint8_t> next_shard_selector_ = 0;
};

}  // namespace prws::server
