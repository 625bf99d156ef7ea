#include "prws/codec/http1_codec.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>

#include "prws/codec/http1_parser.hpp"
#include "prws/http/date.hpp"

namespace prws::codec {
namespace {

using http::Stream;
using http::WaitReason;
using telemetry::CloseReason;

// Up to these sizes a body is cheapest when it is copied behind its head. A larger one is sent
// directly: with sendfile from a memfd, or else with a send of its own.
constexpr std::uint64_t max_copied_memfd_size = 12 << 10;
constexpr std::uint64_t max_copied_size = 24 << 10;

// The response to a request with a longer unread body closes the connection.
constexpr std::uint64_t max_discarded_body_size = 100 << 20;

// A request with an unsafe method is not overtaken by the requests that follow it.
bool may_decode_next_request(const CodecContext& context) {
  if (context.streams.empty()) return !context.is_finished;
  const Stream& last = context.streams.back();
  return last.request.keep_alive && last.request.is_safe_method() && !last.request_body &&
         !last.request.wants_websocket &&
         context.streams.size() < Http1Codec::max_pipelined_requests;
}

// Returns false if the input holds no complete head.
bool decode_request(CodecContext& context, RequestSink& sink) {
  const std::string_view input = context.input.get_bytes();
  if (!should_parse_again(input, context.input.scanned_size)) return false;
  Stream& stream = context.open_stream();
  const ParsedHead head = parse_head(input, stream.request, stream.arena);
  if (!head.complete) {
    context.streams.pop_back();
    context.stream_pool.release_stream(stream);
    return false;
  }
  if (head.status == http::Status::ok) [[likely]] {
    stream.input_text = input.substr(0, head.size);
    context.input.consume_bytes(head.size);
    if (stream.request.has_body) stream.create_request_body();
  } else {
    // An invalid head is not consumed, so that the close lingers for the client's remaining bytes.
    stream.input_text = input;
    stream.request.keep_alive = false;
  }
  sink.accept_request(stream, head.status);
  return true;
}

// A stream closes when its response is encoded and its request body has been read. The last stream
// of a connection does not wait for its body.
void close_stream_if_complete(CodecContext& context, Stream& stream) {
  if (stream.state != Stream::State::finished) return;
  if (stream.is_tunnel && !stream.request_body->is_discarding()) {
    context.is_output_closed = true;
    return;
  }
  if (!stream.request.keep_alive) {
    context.is_finished = true;
    context.is_peer_finished = !context.is_draining && !stream.request.has_body &&
                               !stream.is_tunnel && context.input.get_bytes().empty();
  } else if (stream.is_receiving_body()) {
    return;
  }
  context.close_stream(stream);
}

void decode_body(CodecContext& context, Stream& stream) {
  http::BodyBuffer& body = *stream.request_body;
  if (!context.input.get_bytes().empty()) stream.needs_continue = false;
  decode_request_body(context.input, stream);
  if (context.is_input_closed && stream.is_receiving_body() &&
      !context.input.has_unscanned_bytes()) {
    body.set_state(stream.is_tunnel ? http::BodyBuffer::State::complete
                                    : http::BodyBuffer::State::failed);
  }
  if (body.get_state() == http::BodyBuffer::State::failed) stream.request.keep_alive = false;
  close_stream_if_complete(context, stream);
}

bool is_chunked(const Stream& stream) {
  return !stream.response.content_length && stream.response.allows_body() &&
         stream.request.version != http::Version::http_1_0 &&
         stream.request.method != http::Method::head;
}

bool can_keep_alive(const CodecContext& context, const Stream& stream) {
  const http::RequestHead& request = stream.request;
  if (context.is_draining) return false;
  // Without a 100 Continue, it is not known whether the next bytes are the body or a request.
  if (stream.is_receiving_body() &&
      (stream.needs_continue || (stream.request_body->is_discarding() &&
                                 request.content_length > max_discarded_body_size))) {
    return false;
  }
  // HTTP/1.0 can end a body of unknown length only by closing.
  return stream.response.content_length || !stream.response.allows_body() ||
         request.version != http::Version::http_1_0;
}

void encode_head(CodecContext& context, Stream& stream, OutputBuffer& output) {
  const http::ResponseHead& response = stream.response;
  const std::size_t start = stream.probe == Stream::Probe::sent ? 1 : 0;
  if (const std::string_view line = http::get_status_line(response.status); !line.empty()) {
    output << line.substr(start);
  } else {
    output << std::string_view("HTTP/1.1 ").substr(start)
           << fmt::format_int(http::to_code(response.status)).c_str() << " \r\n";
  }
  if (!response.has_date) output << http::get_date_header(context.date);
  for (const std::string_view lines : response.header_blocks) output << lines;
  if (response.content_length) {
    const fmt::format_int digits(*response.content_length);
    output << "Content-Length: " << std::string_view(digits.data(), digits.size()) << "\r\n";
  } else if (is_chunked(stream)) {
    output << "Transfer-Encoding: chunked\r\n";
  }
  stream.request.keep_alive = stream.request.keep_alive && can_keep_alive(context, stream);
  if (!stream.request.keep_alive) {
    output << (stream.is_tunnel ? "Connection: Upgrade\r\n" : "Connection: close\r\n");
  } else if (stream.request.version == http::Version::http_1_0) {
    output << "Connection: keep-alive\r\n";
  }
  output << "\r\n";
  stream.needs_continue = false;
  stream.response_date = context.date;
  stream.state = Stream::State::sending;
  context.has_progress = true;
}

bool should_send_probe(const Stream& stream) {
  return stream.probe == Stream::Probe::due && stream.depends_on_upstream() &&
         stream.state < Stream::State::processed;
}

bool should_send_directly(Stream& stream, std::uint64_t remaining_size, OutputBuffer& output) {
  http::BodySource& body = stream.response_body;
  if (!output.allows_direct_body ||
      remaining_size <= (body.has_memfd() ? max_copied_memfd_size : max_copied_size)) {
    return false;
  }
  // Of a forwarded body, only a part has arrived.
  return !stream.depends_on_upstream() ||
         body.peek_chunk(remaining_size, false, output.body_context).size > max_copied_size;
}

// What precedes the error is written first.
void abort_response(CodecContext& context, const Stream& stream, const OutputBuffer& output,
                    CloseReason reason) {
  if (!output.get_bytes().empty()) return;
  context.close_reason = reason;
  context.must_reset = !stream.response.content_length && !is_chunked(stream);
}

// Returns true once the whole body is encoded.
bool encode_body(CodecContext& context, Stream& stream, OutputBuffer& output) {
  http::BodySource& body = stream.response_body;
  const bool uses_chunks = is_chunked(stream);
  while (!body.is_finished()) {
    const std::uint64_t remaining_size =
        stream.response.content_length ? *stream.response.content_length - body.get_consumed_size()
                                       : 0;
    if (should_send_directly(stream, remaining_size, output)) {
      output.direct_body = &body;
      output.direct_body_size = remaining_size;
      return false;
    }
    if (output.is_full()) return false;
    const http::BodyChunk chunk =
        body.peek_chunk(output.get_free_size(), false, output.body_context);
    if (chunk.kind == http::BodyChunk::Kind::end) break;
    if (chunk.kind == http::BodyChunk::Kind::error)
      abort_response(context, stream, output, chunk.close_reason);
    if (chunk.kind != http::BodyChunk::Kind::data) return false;
    if (uses_chunks) output << fmt::format(FMT_COMPILE("{:x}\r\n"), chunk.size);
    output << std::string_view(chunk.bytes, chunk.size);
    if (uses_chunks) output << "\r\n";
    body.consume_bytes(chunk.size);
    context.has_progress = true;
  }
  if (uses_chunks) output << "0\r\n\r\n";
  return true;
}

}  // namespace

void Http1Codec::decode_input(CodecContext& context, RequestSink& sink) {
  for (;;) {
    if (!context.streams.empty() && context.streams.back().is_receiving_body()) {
      decode_body(context, context.streams.back());
    }
    if (context.input.get_bytes().empty() || !may_decode_next_request(context)) break;
    if (!decode_request(context, sink)) {
      context.input.mark_incomplete();
      break;
    }
  }
  if (context.is_input_closed && context.streams.empty() && !context.is_finished) {
    context.close_reason = CloseReason::client_closed;
    context.is_finished = true;
  }
}

void Http1Codec::encode_output(CodecContext& context, OutputBuffer& output) {
  while (!context.streams.empty() && !context.is_finished) {
    Stream& stream = context.streams.front();
    if (stream.should_send_continue()) [[unlikely]] {
      output << "HTTP/1.1 100 Continue\r\n\r\n";
      stream.needs_continue = false;
    }
    if (should_send_probe(stream)) [[unlikely]] {
      output << "H";
      stream.probe = Stream::Probe::sent;
    }
    if (stream.state == Stream::State::response_ready && !output.is_full()) {
      if (stream.response.get_headers_size() > OutputBuffer::max_response_head_size) {
        return reset_stream(context, stream, CloseReason::file_failed);
      }
      encode_head(context, stream, output);
    }
    if (stream.state == Stream::State::sending && encode_body(context, stream, output)) {
      stream.state = Stream::State::finished;
      if (!stream.is_tunnel) stream.discard_request_body();
    }
    close_stream_if_complete(context, stream);
    if (!context.streams.empty() && &context.streams.front() == &stream) return;
  }
}

bool Http1Codec::wants_input(const CodecContext& context) const {
  if (context.streams.empty()) return true;
  const Stream& last = context.streams.back();
  return last.is_receiving_body() && last.request_body->get_free_size() > 0;
}

bool Http1Codec::has_output(const CodecContext& context) const {
  if (context.streams.empty()) return false;
  const Stream& first = context.streams.front();
  if (first.state == Stream::State::sending) return !first.response_body.get_pending_since();
  if (first.state == Stream::State::finished)
    return first.is_tunnel && first.request_body->is_discarding();
  return should_send_probe(first) || first.state == Stream::State::processed ||
         first.state == Stream::State::response_ready || first.should_send_continue();
}

// Only the first stream has a deadline. The others wait for it.
WaitReason Http1Codec::update_wait_states(CodecContext& context) {
  if (context.streams.empty()) {
    return context.input.get_bytes().empty() ? WaitReason::idle : WaitReason::request_head;
  }
  Stream& first = context.streams.front();
  if (first.state == Stream::State::finished) {
    context.is_output_closed = first.is_tunnel;
    first.set_wait_reason(WaitReason::discarding_body, context.now);
  } else {
    first.update_wait_state(context.now);
  }
  return WaitReason::none;
}

void Http1Codec::reset_stream(CodecContext& context, Stream& stream, CloseReason reason) {
  stream.state = Stream::State::finished;
  context.close_reason = reason;
}

Stream* Http1Codec::open_incomplete_request(CodecContext& context) {
  if (!context.streams.empty() ||
      context.input.get_bytes().find_first_not_of("\r\n") == std::string_view::npos) {
    return nullptr;
  }
  return &context.open_stream();
}

void Http1Codec::start_shutdown(CodecContext& context) { context.is_draining = true; }

void Http1Codec::close_gracefully(CodecContext& context) {
  context.is_draining = true;
  context.is_finished |= context.streams.empty();
}

}  // namespace prws::codec
