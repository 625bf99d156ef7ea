#include "prws/acme/https_client.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "prws/acme/error.hpp"
#include "prws/acme/schedule.hpp"
#include "prws/codec/client_codec.hpp"
#include "prws/net/socket.hpp"
#include "prws/tls/session.hpp"

namespace prws::acme {
namespace {

constexpr Duration connect_timeout = 10s;   // for each address
constexpr Duration response_timeout = 30s;  // from the connect to the end of the response
constexpr std::size_t max_response_body_size = 1 << 20;

class ResponseCollector final : public codec::ResponseSink {
 public:
  void on_head(const codec::UpstreamHead& head) override {
    response = {};
    response.status = http::to_code(head.status);
    for (const http::Header& header : head.headers) {
      if (header.has_name("location")) response.location = header.value;
      if (header.has_name("replay-nonce")) response.nonce = header.value;
      if (header.has_name("retry-after"))
        response.retry_time = parse_retry_after(header.value, os::get_calendar_time());
    }
  }
  void on_body(std::string_view bytes) override { response.body += bytes; }
  void on_error_output(std::string_view /*text*/) override {}

  Response response;
};

// A TLS connection with blocking calls. Its methods throw std::runtime_error and Cancelled.
class BlockingConnection {
 public:
  BlockingConnection(os::Descriptor socket, ssl_st* tls_connection, Cancellation& cancellation)
      : socket_(std::move(socket)), cancellation_(cancellation) {
    session_.attach_connection(tls_connection);
  }

  void complete_handshake() {
    using enum tls::TlsSession::Handshake;
    auto result = session_.do_handshake({}, output_);
    while (result == unfinished) result = session_.do_handshake(exchange_ciphertext(), output_);
    if (result == failed) {
      throw std::runtime_error(
          fmt::format("{} (acme.ca_file)", session_.describe_handshake_failure()));
    }
  }

  void queue_plaintext(std::string_view bytes) { session_.encrypt(bytes, output_); }

  // The result is valid until the next call, and is empty after the peer's close_notify.
  std::string_view receive_plaintext() {
    for (;;) {
      const std::string_view ciphertext =
          session_.has_input() || session_.has_ended() ? "" : exchange_ciphertext();
      const auto [size, has_ended] = session_.decrypt(ciphertext, plaintext_, output_);
      if (size == 0 && session_.has_failed()) throw std::runtime_error("a TLS record is invalid");
      if (size > 0 || has_ended) return {plaintext_.data(), size};
    }
  }

 private:
  // Sends the pending output, and then receives at least one byte.
  std::string_view exchange_ciphertext() {
    while (!output_.empty()) {
      wait_for_events(os::writable);
      output_.erase(0, check_transfer(net::send_bytes(socket_.get(), output_)));
    }
    for (;;) {
      wait_for_events(os::readable);
      const ssize_t result = net::receive_bytes(socket_.get(), ciphertext_);
      if (result == 0) throw std::runtime_error("the server closed the connection");
      if (const std::size_t size = check_transfer(result)) return {ciphertext_.data(), size};
    }
  }

  void wait_for_events(os::Events interest) {
    if (cancellation_.wait_for_socket(socket_.get(), interest, deadline_)) return;
    throw std::runtime_error(fmt::format("no complete response within {}s", response_timeout / 1s));
  }

  static std::size_t check_transfer(ssize_t result) {
    if (result >= 0 || result == -EAGAIN) return std::max<ssize_t>(result, 0);
    throw std::runtime_error(os::describe_errno(static_cast<int>(-result)));
  }

  const os::Descriptor socket_;
  Cancellation& cancellation_;
  const Instant deadline_ = Clock::now() + response_timeout;
  tls::TlsSession session_;
  std::string output_;
  std::array<char, 16 << 10> ciphertext_{};
  std::array<char, 16 << 10> plaintext_{};
};

std::string encode_request(codec::ClientCodec& codec, std::string_view method,
                           const config::HttpsUrl& url, std::string_view body) {
  const std::string header_lines = fmt::format(
      "Host: {}\r\nUser-Agent: prws/" PRWS_VERSION "\r\nConnection: close\r\n{}",
      url.origin.authority, body.empty() ? "" : "Content-Type: application/jose+json\r\n");
  codec::ClientRequest request{method, url.target, header_lines};
  request.has_body = !body.empty();
  if (request.has_body) request.content_length = body.size();
  std::string bytes;
  codec.encode_head(request, bytes);
  codec.encode_body(body, bytes);
  codec.encode_end(bytes);
  return bytes;
}

Response receive_response(BlockingConnection& connection, codec::ClientCodec& codec) {
  ResponseCollector collector;
  for (auto status = codec::DecodeStatus::incomplete; status != codec::DecodeStatus::complete;) {
    const std::string_view bytes = connection.receive_plaintext();
    if (bytes.empty() && codec.ends_at_close()) break;
    if (bytes.empty()) throw std::runtime_error("the response is truncated");
    status = codec.decode_response(bytes, collector);
    if (status == codec::DecodeStatus::invalid || status == codec::DecodeStatus::truncated)
      throw std::runtime_error(fmt::format("invalid response: {}", codec.get_error()));
    if (collector.response.body.size() > max_response_body_size) {
      throw std::runtime_error(
          fmt::format("the response body exceeds {} bytes", max_response_body_size));
    }
  }
  return std::move(collector.response);
}

}  // namespace

os::Descriptor HttpsClient::connect_socket(const config::HttpsUrl& url) {
  std::vector<net::IpAddress> ips = net::resolve_host(url.origin.host);
  std::ranges::rotate(ips, std::ranges::find(ips, last_connected_ip_));
  std::string message;
  for (const net::IpAddress& ip : ips) {
    const net::Address address{ip, url.origin.port};
    os::Descriptor socket = net::start_connect(address);
    int error = errno;
    if (socket) {
      const bool has_completed =
          cancellation_.wait_for_socket(socket.get(), os::writable, Clock::now() + connect_timeout);
      error = has_completed ? net::get_connect_error(socket.get()) : ETIMEDOUT;
    }
    if (error == 0) {
      last_connected_ip_ = ip;
      return socket;
    }
    message += fmt::format("{}cannot connect to {}: {}", message.empty() ? "" : "; ",
                           address.to_string(), os::describe_errno(error));
  }
  throw std::runtime_error(message);
}

Response HttpsClient::send_request(std::string_view method, const std::string& url,
                                   std::string_view body) {
  cancellation_.throw_if_cancelled();
  const auto parsed_url = config::HttpsUrl::parse(url);
  if (!parsed_url) {
    throw Error(ErrorReason::protocol,
                fmt::format("expected an https:// URL from the CA, not \"{}\"", url));
  }
  try {
    os::Descriptor socket = connect_socket(*parsed_url);
    BlockingConnection connection(
        std::move(socket), tls_context_.create_connection(parsed_url->origin.host), cancellation_);
    connection.complete_handshake();
    const auto codec = codec::create_http1_client_codec();
    connection.queue_plaintext(encode_request(*codec, method, *parsed_url, body));
    return receive_response(connection, *codec);
  } catch (const std::runtime_error& error) {
    throw Error(ErrorReason::connection, fmt::format("{} {}: {}", method, url, error.what()));
  }
}

}  // namespace prws::acme
