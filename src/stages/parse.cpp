// Turns input into routed streams. It removes the layers in order: the PROXY header, TLS, and then
// HTTP through the connection's codec.

#include "prws/handlers/handler.hpp"
#include "prws/handlers/local_response.hpp"
#include "prws/http/forwarded.hpp"
#include "prws/net/proxy_protocol.hpp"
#include "prws/stages/stages.hpp"

namespace prws::stages {
namespace {

// The state of one thread for one batch.
class BatchParser final : public codec::RequestSink, handlers::RequestLimiter {
 public:
  BatchParser(const config::Settings& settings, server::ConnectionManager& connections, Instant now)
      : settings_(settings), connections_(connections), now_(now) {}

  Outcome parse_block(server::Block& block) {
    connection_ = block.connection;
    block_ = &block;
    if (connection_->needs_protocol_detection &&
        !(read_proxy_header(block) && detect_protocol(block))) {
      block.input.mark_incomplete();
      return Outcome::finished;
    }
    if (tls::TlsSession* tls = connection_->get_tls()) {
      const auto [size, is_closed] =
          tls->decrypt(block.ciphertext, block.input.get_writable_span(), block.pending_output);
      block.input.commit_bytes(size);
      block.is_input_closed |= is_closed;
    }
    block.get_codec().decode_input(block, *this);
    return block.close_reason ? Outcome::response_ready : block.get_next_outcome();
  }

  // Every request passes through here, whatever its protocol.
  void accept_request(http::Stream& stream, http::Status status) override {
    stream.start_time = now_;
    identify_client(stream);
    const bool lacks_tls = connection_->expects_tls && connection_->get_tls() == nullptr;
    // How much of a malformed head was parsed depends on how it arrived, and its response must not.
    if (status != http::Status::ok) [[unlikely]]
      stream.request.keep_only_logged_headers();
    if (connection_->rejection != http::Status::ok) status = connection_->rejection;
    if (lacks_tls || status != http::Status::ok) [[unlikely]] {
      stream.request.keep_alive = false;
      return lacks_tls ? handlers::set_local_response(stream, http::Status::bad_request,
                                                      ": this port takes HTTPS, so use https://")
                       : handlers::set_local_response(stream, status);
    }
    handlers::route_stream(stream, *settings_.sites, has_limits_ ? this : nullptr);
  }

 private:
  bool admit_request(http::Stream& stream) override {
    const http::Stream* previous = block_->is_behind_other_stream(stream)
                                       ? &*std::prev(block_->streams.iterator_to(stream))
                                       : nullptr;
    return connections_.get_client_limiter().admit_request(stream, previous, settings_, now_);
  }

  // These two return true once their part of the connection's start is complete.
  bool read_proxy_header(server::Block& block) {
    if (!connection_->expects_proxy_header) return true;
    const net::ProxyHeader header = net::parse_proxy_header(block.input.get_bytes());
    if (header.state == net::ProxyHeader::State::invalid)
      block.abort_connection(telemetry::CloseReason::bad_proxy_header);
    if (header.state != net::ProxyHeader::State::complete) return false;
    block.input.consume_bytes(header.size);
    connection_->expects_proxy_header = false;
    connection_->is_proxied_tls = header.is_tls;
    connection_->peer = header.client.value_or(connection_->peer);
    connections_.check_client_limit(*connection_);
    return true;
  }

  bool detect_protocol(server::Block& block) {
    constexpr char tls_handshake_record = 22;
    const std::string_view input = block.input.get_bytes();
    const auto protocol =
        codec::detect_protocol(input, settings_.http2 && !connection_->expects_tls);
    if (!protocol) return false;
    connection_->needs_protocol_detection = false;
    const bool starts_tls = connection_->expects_tls && input[0] == tls_handshake_record;
    const bool has_started = starts_tls
                                 ? connections_.start_tls(*connection_, input, now_)
                                 : connections_.start_protocol(*connection_, *protocol, now_);
    if (!has_started) block.abort_connection(telemetry::CloseReason::no_room);
    if (starts_tls) block.input.clear();
    return has_started && !starts_tls;
  }

  void identify_client(http::Stream& stream) const {
    stream.client = connection_->peer;
    stream.is_secure = connection_->get_tls() != nullptr || connection_->is_proxied_tls;
    if (settings_.trusted_proxies.empty() ||
        !net::is_in_networks(stream.client, settings_.trusted_proxies))
      return;
    stream.client = http::find_forwarded_client(
        stream.client, stream.request[http::HeaderId::forwarded_for], settings_.trusted_proxies);
    if (stream.request.has(http::HeaderId::forwarded_proto)) {
      stream.is_secure = http::is_forwarded_https(stream.request[http::HeaderId::forwarded_proto]);
    }
  }

  const config::Settings& settings_;
  server::ConnectionManager& connections_;
  const Instant now_;
  const bool has_limits_ = settings_.client_rate != 0 || settings_.sites->has_request_rules();
  server::Connection* connection_ = nullptr;  // of the block that is being parsed
  server::Block* block_ = nullptr;
};

class ParseStage final : public engine::Stage {
 public:
  explicit ParseStage(Context context) : context_(context) {}

  void run(engine::Batch& batch, Instant now) override {
    const config::SettingsSnapshot settings = context_.settings.get_snapshot();
    BatchParser parser(*settings, context_.connections, now);
    for (server::Block& block : batch.as_range<server::Block>())
      block.outcome = parser.parse_block(block);
  }

 private:
  const Context context_;
};

}  // namespace

std::unique_ptr<engine::Stage> create_parse_stage(Context context) {
  return std::make_unique<ParseStage>(context);
}

}  // namespace prws::stages
