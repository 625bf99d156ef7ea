// HTTP/1.1 towards an upstream.

#include <fmt/compile.h>

#include "prws/codec/chunked_decoder.hpp"
#include "prws/codec/client_codec.hpp"
#include "prws/codec/http1_parser.hpp"
#include "prws/codec/response_parser.hpp"

namespace prws::codec {
namespace {

constexpr unsigned max_interim_responses = 16;

class Http1ClientCodec final : public ClientCodec {
 public:
  void encode_head(const ClientRequest& request, std::string& output) override {
    is_head_request_ = request.method == "HEAD";
    wants_websocket_ = request.wants_websocket;
    is_request_chunked_ = request.has_body && !request.content_length;
    output.reserve(request.method.size() + request.target.size() + request.header_lines.size() +
                   64);
    output.append(request.method).append(" ").append(request.target).append(" HTTP/1.1\r\n");
    output.append(request.header_lines);
    if (request.content_length)
      http::append_header(output, "Content-Length",
                          fmt::format_int(*request.content_length).c_str());
    if (is_request_chunked_) output.append("Transfer-Encoding: chunked\r\n");
    if (wants_websocket_) output.append("Connection: Upgrade\r\nUpgrade: websocket\r\n");
    output.append("\r\n");
  }

  void encode_body(std::string_view bytes, std::string& output) override {
    if (is_request_chunked_) output.append(fmt::format(FMT_COMPILE("{:x}\r\n"), bytes.size()));
    output.append(bytes);
    if (is_request_chunked_) output.append("\r\n");
  }

  void encode_end(std::string& output) override {
    if (is_request_chunked_) output.append("0\r\n\r\n");
  }

  bool ends_at_close() const override { return framing_ == Framing::until_close; }
  bool is_reusable() const override { return keep_alive_ && undecoded_input_.empty(); }
  std::size_t get_memory_usage() const override {
    return sizeof *this + sizeof(ChunkedDecoder) + undecoded_input_.capacity();
  }

 private:
  enum class Framing : std::uint8_t { head, length, chunked, until_close };

  DecodeStatus decode_input(std::string_view& input, ResponseSink& sink) override {
    while (framing_ == Framing::head) {
      const DecodeStatus status = decode_head(input, sink);
      if (status != DecodeStatus::complete) return status;
    }
    if (framing_ == Framing::chunked) return decode_chunks(input, sink);
    const std::string_view bytes = input.substr(0, remaining_size_);
    input.remove_prefix(bytes.size());
    remaining_size_ -= bytes.size();
    if (!bytes.empty()) sink.on_body(bytes);
    return remaining_size_ == 0 ? DecodeStatus::complete : DecodeStatus::incomplete;
  }

  // Returns `complete` after one interim or final head.
  DecodeStatus decode_head(std::string_view& input, ResponseSink& sink) {
    constexpr std::string_view version = "HTTP/1.";
    if (!version.starts_with(input.substr(0, version.size())))
      return reject_response("it does not begin with an HTTP/1 status line");
    const std::size_t end = find_head_end(input.substr(scanned_size_));
    if (end == input.npos) {
      scanned_size_ = std::max<std::size_t>(input.size(), 2) - 2;
      return DecodeStatus::incomplete;
    }
    const std::size_t size = std::exchange(scanned_size_, 0) + end;
    total_head_size_ += size;
    if (total_head_size_ > max_upstream_head_size)
      return reject_response("its head exceeds 64 KiB");

    const ParsedResponseHead head = parse_response_head(input.substr(0, size));
    if (!head.error.empty()) return reject_response(head.error);
    if (head.status == http::Status::switching_protocols) {
      const auto names_websocket = [](const http::Header& header) {
        return header.has_name("upgrade") && util::equals_ignore_case(header.value, "websocket");
      };
      if (!wants_websocket_ || std::ranges::none_of(head.headers, names_websocket))
        return reject_response("it switches to a protocol that the client did not request");
      framing_ = Framing::until_close;
    } else if (head.status >= http::Status::ok) {
      select_framing(head);
    } else if (++interim_count_ > max_interim_responses) {
      return reject_response("it has more than 16 interim responses");
    }
    if (!http::HopByHopFilter(head.headers).is_valid())
      return reject_response("its Connection header exceeds 1 KiB");
    sink.on_head(head);
    input.remove_prefix(size);
    return DecodeStatus::complete;
  }

  void select_framing(const ParsedResponseHead& head) {
    keep_alive_ = head.keep_alive;
    if (is_head_request_ || !http::allows_body(head.status)) {
      framing_ = Framing::length;
      remaining_size_ = 0;
      // The body that such a head announces may still follow.
      if (head.status == http::Status::no_content && (head.is_chunked || head.content_length > 0U))
        keep_alive_ = false;
    } else if (head.is_chunked) {
      framing_ = Framing::chunked;
      chunked_decoder_ = std::make_unique<ChunkedDecoder>();
    } else {
      framing_ = head.content_length ? Framing::length : Framing::until_close;
      remaining_size_ = head.content_length.value_or(UINT64_MAX);
      keep_alive_ = keep_alive_ && head.content_length;
    }
  }

  DecodeStatus decode_chunks(std::string_view& input, ResponseSink& sink) {
    using enum ChunkedDecoder::Status;
    for (;;) {
      const auto [status, consumed_size, content] = chunked_decoder_->decode_step(input, SIZE_MAX);
      input.remove_prefix(consumed_size);
      if (!content.empty()) sink.on_body(content);
      if (status == invalid) return reject_response("a chunk is malformed");
      if (status != progress)
        return status == complete ? DecodeStatus::complete : DecodeStatus::incomplete;
    }
  }

  std::unique_ptr<ChunkedDecoder> chunked_decoder_;
  std::uint64_t remaining_size_ = UINT64_MAX;
  std::size_t scanned_size_ = 0;     // of an incomplete head
  std::size_t total_head_size_ = 0;  // including the interim responses
  unsigned interim_count_ = 0;
  Framing framing_ = Framing::head;
  bool is_head_request_ = false;
  bool wants_websocket_ = false;
  bool is_request_chunked_ = false;
  bool keep_alive_ = false;
};

}  // namespace

std::unique_ptr<ClientCodec> create_http1_client_codec() {
  return std::make_unique<Http1ClientCodec>();
}

}  // namespace prws::codec
