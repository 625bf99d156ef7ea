// Runs TLS handshakes, which take milliseconds of CPU time. A connection comes here without a block
// and makes its own socket calls, so a burst of handshakes takes nothing from open connections.

#include <thread>

#include "prws/net/socket.hpp"
#include "prws/stages/stages.hpp"

namespace prws::stages {
namespace {

// Returns false if the connection is broken.
bool flush_handshake_output(server::Connection& connection, std::string& output) {
  if (output.empty()) return true;
  const ssize_t result = net::send_bytes(connection.socket, output);
  if (result < 0 && result != -EAGAIN) return false;
  output.erase(0, static_cast<std::size_t>(std::max<ssize_t>(result, 0)));
  if (!output.empty()) connection.ownership.clear_events(os::writable);
  return true;
}

class HandshakeStage final : public engine::Stage {
 public:
  HandshakeStage(Context context, const tls::Context* tls)
      : connections_(context.connections), tls_(tls) {}

  void run(engine::Batch& batch, Instant now) override {
    while (!batch.empty()) {
      auto& connection = batch.pop<server::Connection>();
      std::string output = server::SavedStateStore::take_pending_output(connection);
      const auto close_reason = continue_handshake(connection, output, now);
      connections_.finalize_handshake(connection, std::move(output), close_reason, now);
      // The scheduler would let this thread finish its time slice while open connections wait.
      std::this_thread::yield();
    }
  }

 private:
  std::optional<telemetry::CloseReason> continue_handshake(server::Connection& connection,
                                                           std::string& output, Instant now) const {
    using telemetry::CloseReason;
    using Result = tls::TlsSession::Handshake;
    tls::TlsSession& session = *connection.get_tls();
    if (!flush_handshake_output(connection, output)) return CloseReason::client_reset;

    std::array<char, 16 << 10> input;
    std::size_t input_size = 0;
    if (!session.has_input()) {
      const ssize_t result = net::receive_bytes(connection.socket, input);
      if (result == 0) return CloseReason::client_closed;
      if (result < 0 && result != -EAGAIN) return CloseReason::client_reset;
      connection.record_read(result, input.size());
      input_size = static_cast<std::size_t>(std::max<ssize_t>(result, 0));
    }

    if (!session.has_connection()) session.attach_connection(tls_->create_connection());
    const Result result = session.do_handshake({input.data(), input_size}, output);
    if (!flush_handshake_output(connection, output)) return CloseReason::client_reset;
    if (result == Result::failed) return CloseReason::handshake_failed;
    if (result != Result::done) return std::nullopt;
    telemetry::count(telemetry::Counter::tls_handshakes);
    if (session.is_acme_negotiated()) return CloseReason::completed;  // it carries no data
    if (session.was_resumed()) telemetry::count(telemetry::Counter::tls_resumptions);
    const bool has_started = connections_.start_protocol(
        connection, codec::select_protocol(session.is_http2_negotiated()), now);
    return has_started ? std::nullopt : std::optional(CloseReason::no_room);
  }

  server::ConnectionManager& connections_;
  const tls::Context* tls_;
};

}  // namespace

std::unique_ptr<engine::Stage> create_handshake_stage(Context context, const tls::Context* tls) {
  return std::make_unique<HandshakeStage>(context, tls);
}

}  // namespace prws::stages
