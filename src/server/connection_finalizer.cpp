// The part of ConnectionManager that ends a pass: it parks the connection or closes it.

#include "prws/net/socket.hpp"
#include "prws/server/connection_manager.hpp"

namespace prws::server {
namespace {

// Closing with unread input resets the connection, which destroys responses that the client has not
// read. A TLS client answers close_notify with its own.
bool can_close_without_linger(const Block& block) {
  return block.is_peer_finished && block.pending_output.empty() && block.streams.empty() &&
         !block.connection->session && !block.connection->ownership.has_events(os::readable);
}

}  // namespace

// What one thread needs to end the passes of one batch.
struct ConnectionManager::FinalizeContext {
  FinalizeContext(const ConnectionManager& manager, Instant time)
      : now(time),
        settings(manager.dependencies_.settings.get_snapshot()),
        timeouts(*settings, manager.is_draining_),
        requests(*settings, manager.dependencies_.releases, manager.dependencies_.access_log,
                 time) {}

  const Instant now;
  const config::SettingsSnapshot settings;
  const Timeouts timeouts;
  RequestFinalizer requests;
  engine::Batch runnable;  // connections that need another pass at once
};

void ConnectionManager::finalize_blocks(engine::Batch blocks, Instant now) {
  engine::Batch runnable;
  {
    FinalizeContext context(*this, now);
    for (Block& block : blocks.as_range<Block>()) {
      finalize_block(block, context);
      block.reset();
    }
    runnable = std::move(context.runnable);
  }
  if (overload_manager_.needs_memory_eviction()) timeout_scanner_.schedule_scan(now + 50ms);
  blocks_.release(std::move(blocks));
  if (!runnable.empty()) {
    queue_connections(std::move(runnable));
  } else if (queued_.get_depth() > 0) {
    dependencies_.wake_reader();  // a connection was waiting for these blocks
  }
}

void ConnectionManager::finalize_block(Block& block, FinalizeContext& context) {
  Connection& connection = *block.connection;
  if (!block.close_reason && can_close_without_linger(block))
    block.close_reason = telemetry::CloseReason::completed;
  context.requests.finalize_streams(block.closed_streams, block.stream_pool);

  if (!block.close_reason) [[likely]] {
    if (block.is_finished) {
      context.requests.finalize_streams(block.streams, block.stream_pool);
      block.input.clear();
    } else if (connection.rejection != http::Status::ok && block.has_progress) {
      connection.codec->start_shutdown(block);
    }
    const http::WaitState earliest = enter_next_state(block, context.timeouts, context.now);
    if ((block.is_finished || block.is_output_closed) && !block.has_output() &&
        !connection.has_shut_down_socket) {
      net::shut_down_sending(connection.socket);
      connection.has_shut_down_socket = true;
    }
    if (saved_states_.try_save(block)) [[likely]] {
      publish_wait(connection, earliest);
      return park_connection(connection, context);
    }
    block.close_reason = telemetry::CloseReason::evicted;
  }
  context.requests.finalize_streams(block.streams, block.stream_pool);
  block.memory.release();
  if (block.must_reset) net::set_reset_on_close(connection.socket);
  release_connection(connection, *block.close_reason);
}

void ConnectionManager::finalize_handshake(Connection& connection, std::string pending_output,
                                           std::optional<telemetry::CloseReason> close_reason,
                                           Instant now) {
  overload_manager_.clear_pending_hello(connection);
  if (close_reason) return close_connection(connection, *close_reason, now);
  FinalizeContext context(*this, now);
  enter_handshake_state(connection, !pending_output.empty(), now);
  saved_states_.save_pending_output(connection, std::move(pending_output));
  publish_wait(connection, connection.wait);
  park_connection(connection, context);
  queue_connections(std::move(context.runnable));
}

void ConnectionManager::publish_wait(Connection& connection, http::WaitState earliest) {
  overload_manager_.update_stalled_count(connection);
  connection.set_earliest_wait(earliest);
}

void ConnectionManager::park_connection(Connection& connection, FinalizeContext& context) {
  const Instant deadline = context.timeouts.get_deadline(connection.get_earliest_wait());
  if (connection.is_overdue) [[unlikely]] {
    connection.is_overdue = deadline <= context.now;
    if (connection.is_overdue) connection.ownership.add_events(woken);
  }
  const os::Events interest = connection.awaited_events;
  const bool must_wait =
      !connection.has_buffered_input && !connection.ownership.has_events(interest);
  if (must_wait && !shards_.watch_socket(connection.socket, connection.registration, interest)) {
    return close_connection(connection, telemetry::CloseReason::no_room, context.now);
  }
  if (!must_wait || !connection.ownership.park(interest | woken | evicted)) {
    connection.ownership.collect_events();  // or a connection that never parks would never time out
    context.runnable.push(connection);
  }
  timeout_scanner_.schedule_scan(deadline);
}

void ConnectionManager::close_connection(Connection& connection, telemetry::CloseReason reason,
                                         Instant now) {
  if (connection.saved_state != nullptr) {
    http::StreamPool unused_streams;
    FinalizeContext(*this, now)
        .requests.finalize_streams(connection.saved_state->streams, unused_streams);
  }
  release_connection(connection, reason);
}

// The one place where a connection ends. Its streams have been finalized.
void ConnectionManager::release_connection(Connection& connection, telemetry::CloseReason reason) {
  using telemetry::CloseReason;
  saved_states_.discard(connection);
  connection.session.reset();
  if (connection.is_in_client_count) client_limiter_.decrement(connection.peer);
  overload_manager_.clear_pending_hello(connection);
  if (!connection.has_no_client) telemetry::count(reason);
  shards_.remove_closing_socket(connection.socket, connection.registration);

  os::Descriptor socket(connection.socket);
  if (reason == CloseReason::send_timeout ||
      (reason == CloseReason::evicted && connection.is_stalled)) {
    net::set_reset_on_close(socket.get());
  }
  connection.wait = {};
  publish_wait(connection, connection.wait);
  std::atomic<std::size_t>& count = connection.has_no_client ? fill_count_ : open_count_;
  connection.ownership.mark_closed();
  --count;
  socket = {};
  if (dependencies_.settings->accept_on_close) dependencies_.on_connection_closed();
}

void ConnectionManager::close_all_connections(Instant now) {
  table_.for_each([&](Connection& connection) {
    if (connection.wait.reason != http::WaitReason::closed)
      close_connection(connection, telemetry::CloseReason::stopped, now);
  });
}

void ConnectionManager::shut_down_all_sockets() {
  table_.for_each([](const Connection& connection) {
    if (connection.get_earliest_wait().reason != http::WaitReason::closed)
      net::shut_down_sending(connection.socket);
  });
}

}  // namespace prws::server
