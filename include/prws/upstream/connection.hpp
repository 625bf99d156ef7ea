#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "prws/os/descriptor.hpp"
#include "prws/telemetry/counters.hpp"
#include "prws/tls/client_context.hpp"
#include "prws/tls/session.hpp"
#include "prws/upstream/socket_watcher.hpp"

namespace prws::upstream {

struct Failure {
  telemetry::UpstreamError error;
  std::string detail;
};

// Bytes for an upstream. Those that were sent are kept, so that a retry can send them again.
struct SendBuffer {
  std::string bytes;
  std::size_t sent_size = 0;
};

// One socket to an upstream server, with its TLS session. The caller makes the system calls for
// data, so that it can batch them. It has one owner at a time: a lease, or a server's idle pool.
class Connection {
 public:
  static constexpr std::size_t max_receive_size = 128 << 10;

  struct Received {
    std::string_view bytes;  // valid until this thread's next call on any connection
    bool is_closed = false;
    int error = 0;  // an errno, if the close was not orderly
  };

  // `socket` has started to connect. `watcher` is null if the caller polls the socket itself.
  Connection(os::Descriptor socket, SocketWatcher* watcher);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  void start_tls(const tls::ClientContext& context, const std::string& server_name);

  // Continues the connect and the TLS handshake, until `is_established` or a failure.
  std::optional<Failure> advance_connect();
  bool is_established() const { return is_established_; }
  os::Events get_connect_interest() const;

  // The next bytes for the socket, and then the result of sending them. False means an error.
  bool has_unsent_bytes(const SendBuffer& buffer) const;
  std::span<char> prepare_send(SendBuffer& buffer);
  bool commit_send(SendBuffer& buffer, ssize_t result);

  // Takes the result of a receive into `buffer`.
  Received commit_receive(std::span<const char> buffer, ssize_t result);

  // Sends close_notify and the FIN. Returns false if it must be called again after a send.
  bool shut_down_sending();

  // False if the server has closed the connection, or has sent bytes that no request asked for.
  bool is_quiet();

  // An event is reported once, so readiness is kept until a system call is short.
  bool has_events(os::Events events);
  void poll_socket();

  // Makes the events in `interest` wake `lessee`. Returns false if the poller refuses the socket.
  bool watch_socket(http::ConnectionId lessee, os::Events interest);

  int get_socket() const { return socket_.get(); }
  std::size_t get_memory_usage() const;

  Instant idle_since;

 private:
  struct TlsState {
    tls::TlsSession session;
    std::string unsent_ciphertext;
    bool has_sent_close_notify = false;
  };

  std::optional<Failure> advance_handshake();
  Received decrypt_input(std::string_view ciphertext);
  void clear_events(os::Events events) { ready_ &= static_cast<os::Events>(~events); }

  SocketWatcher* const watcher_;
  SocketWatcher::Slot* slot_ = nullptr;
  std::unique_ptr<TlsState> tls_;
  os::Descriptor socket_;
  engine::PollerRegistration registration_;
  os::Events ready_ = 0;
  bool is_connected_ = false;
  bool is_established_ = false;
};

}  // namespace prws::upstream
