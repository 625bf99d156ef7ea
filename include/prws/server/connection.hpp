#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "prws/codec/protocols.hpp"
#include "prws/engine/poller_shards.hpp"
#include "prws/engine/task.hpp"
#include "prws/net/address.hpp"
#include "prws/server/ownership.hpp"
#include "prws/server/saved_state.hpp"
#include "prws/tls/session.hpp"

namespace prws::server {

// What a connection owns for its whole life, if it is not plain HTTP/1.
struct ProtocolSession {
  util::MemoryReservation memory;
  std::unique_ptr<tls::TlsSession> tls;
  std::unique_ptr<codec::ServerCodec> codec;
  bool has_sent_close_notify = false;
};

// The part of a connection's record that is reset for each new connection.
struct ConnectionState {
  bool needs_protocol_detection : 1 = true;
  bool expects_tls : 1 = false;
  bool expects_proxy_header : 1 = false;
  bool is_proxied_tls : 1 = false;      // the PROXY header says that the client uses TLS
  bool is_in_client_count : 1 = false;  // against clients.max_connections
  bool has_pending_hello : 1 = false;
  bool is_stalled : 1 = false;  // counted in OverloadManager
  bool has_shut_down_socket : 1 = false;
  bool has_notsent_lowat : 1 = false;
  bool is_codec_finished : 1 = false;  // only pending output and the linger remain
  bool has_buffered_input : 1 = false;
  bool is_half_closed : 1 = false;  // the client's FIN has arrived behind its requests
  bool has_no_client : 1 = false;   // it runs a cache fill, and its socket is a placeholder
  bool is_overdue : 1 = false;      // it has had its last pass before the timeout applies

  os::Events awaited_events = 0;
  engine::PollerRegistration registration = {};
  http::Status rejection = http::Status::ok;  // for each request, if a connection limit is exceeded
  std::uint32_t acknowledged_size = 0;        // at the last `check_send_progress`
  net::IpAddress peer;
  http::WaitState wait;  // its own, apart from those of its streams
};

// All the memory of an idle plain HTTP/1 connection. It is a task, so that it can queue for a block
// or a handshake. Any thread may call `get_earliest_wait` and `ownership.signal`; only the owner
// may access the rest.
struct alignas(64) Connection : engine::Task, ConnectionState {
  // The wait whose deadline is earliest, among the connection's and its streams'.
  http::WaitState get_earliest_wait() const {
    const std::int64_t packed = earliest_wait_.load(std::memory_order_relaxed);
    return {static_cast<http::WaitReason>(packed & reason_mask),
            Instant(Duration(packed & ~flags_mask))};
  }
  bool has_session_memory() const {
    return (earliest_wait_.load(std::memory_order_relaxed) & session_flag) != 0;
  }
  void set_earliest_wait(http::WaitState earliest) {
    earliest_wait_.store((earliest.since.time_since_epoch().count() & ~flags_mask) |
                             (session ? session_flag : 0) |
                             static_cast<std::int64_t>(earliest.reason),
                         std::memory_order_relaxed);
  }

  tls::TlsSession* get_tls() const { return session ? session->tls.get() : nullptr; }
  bool is_handshaking() const { return get_tls() != nullptr && !get_tls()->is_established(); }

  // Records the result of a read of `requested_size` bytes.
  void record_read(ssize_t result, std::size_t requested_size);

  // A socket becomes writable only when a third of its buffer, which may be megabytes, has been
  // sent. This asks TCP instead, and restarts the wait of a connection whose client is still
  // reading.
  void check_send_progress(Duration send_timeout, Instant now);

  // Limits the bytes that the kernel accepts and cannot send yet, or removes the limit.
  void set_notsent_lowat(bool is_limited);

  Ownership ownership;
  int socket = -1;
  codec::ServerCodec* codec = nullptr;
  SavedState* saved_state = nullptr;
  std::unique_ptr<ProtocolSession> session;

 private:
  static constexpr std::int64_t reason_mask = 31;
  static_assert(static_cast<std::int64_t>(http::WaitReason::discarding_body) <= reason_mask);
  static constexpr std::int64_t session_flag = 32;
  static constexpr std::int64_t flags_mask = reason_mask | session_flag;

  std::atomic<std::int64_t> earliest_wait_ = 0;
};

static_assert(sizeof(Connection) == 128);

}  // namespace prws::server
