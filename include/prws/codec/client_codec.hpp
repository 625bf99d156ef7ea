#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "prws/http/header_lines.hpp"
#include "prws/http/status.hpp"

namespace prws::codec {

constexpr std::size_t max_upstream_head_size = 64 << 10;

// A request to an upstream server.
struct ClientRequest {
  std::string_view method;
  std::string_view target;
  std::string_view header_lines;  // without hop-by-hop and framing headers
  std::optional<std::uint64_t> content_length = {};
  bool has_body = false;  // FastCGI then requires `content_length`
  bool wants_websocket = false;
  // For FastCGI. They replace those that the codec derives, and an empty optional removes one.
  std::vector<std::pair<std::string, std::optional<std::string>>> variables = {};
};

// An upstream's response head. Its views are valid only during `ResponseSink::on_head`.
struct UpstreamHead {
  http::Status status{};
  std::span<const http::Header> headers;
  std::optional<std::uint64_t> content_length;
};

class ResponseSink {
 public:
  // For each interim response, and then once for the final response.
  virtual void on_head(const UpstreamHead& head) = 0;
  virtual void on_body(std::string_view bytes) = 0;
  virtual void on_error_output(std::string_view text) = 0;

 protected:
  ~ResponseSink() = default;
};

enum class DecodeStatus : std::uint8_t { incomplete, complete, invalid, truncated };

// One request and its response, on the client side of a protocol. It knows no socket.
class ClientCodec {
 public:
  virtual ~ClientCodec() = default;

  // These append to `output`. Call them in this order.
  virtual void encode_head(const ClientRequest& request, std::string& output) = 0;
  virtual void encode_body(std::string_view bytes, std::string& output) = 0;
  virtual void encode_end(std::string& output) = 0;

  // Takes the next bytes of the connection, until the result is not `incomplete`.
  DecodeStatus decode_response(std::string_view bytes, ResponseSink& sink);

  // Why the result was `invalid` or `truncated`.
  std::string_view get_error() const { return error_; }

  // True if the end of the connection completes the response.
  virtual bool ends_at_close() const = 0;

  // After `complete`: true if the connection may carry another request.
  virtual bool is_reusable() const = 0;

  virtual std::size_t get_memory_usage() const = 0;

 protected:
  // Removes what it can decode from the front of `input`.
  virtual DecodeStatus decode_input(std::string_view& input, ResponseSink& sink) = 0;

  // `error` must be a literal.
  DecodeStatus reject_response(std::string_view error,
                               DecodeStatus status = DecodeStatus::invalid) {
    error_ = error;
    return status;
  }

  std::string undecoded_input_;

 private:
  std::string_view error_;
};

std::unique_ptr<ClientCodec> create_http1_client_codec();
std::unique_ptr<ClientCodec> create_fastcgi_codec();

}  // namespace prws::codec
