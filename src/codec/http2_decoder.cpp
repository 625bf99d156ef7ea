// The input side of Http2Codec: frames to request heads and bodies.

#include "prws/codec/http2_codec.hpp"
#include "prws/http/header_lines.hpp"
#include "prws/util/number.hpp"

namespace prws::codec {
namespace {

// Frames that a client has provoked, and has not read.
constexpr std::size_t max_queued_frames = 1000;

constexpr std::size_t max_kept_head_capacity = 2 << 10;

// New requests may use this share of connections.memory. The rest is kept for responses.
constexpr unsigned max_input_memory_percent = 75;

}  // namespace

void Http2Codec::decode_input(CodecContext& context, RequestSink& sink) {
  context_ = &context;
  sink_ = &sink;
  unused_reservation_ = 0;
  const std::string_view input = context.input.get_bytes();
  const bool is_valid =
      nghttp2_session_mem_recv(session_, reinterpret_cast<const std::uint8_t*>(input.data()),
                               input.size()) >= 0 &&
      nghttp2_session_get_outbound_queue_size(session_) <= max_queued_frames;
  context.input.clear();
  if (partial_head_.stream != nullptr) {
    partial_head_.stream->codec_buffer_size =
        static_cast<std::uint32_t>(partial_head_.lines.capacity());
  } else if (partial_head_.lines.capacity() > max_kept_head_capacity) {
    std::string().swap(partial_head_.lines);
  }
  if (!is_valid) {
    context.close_reason = telemetry::CloseReason::http2_abuse;
    context.is_finished = true;  // after a fatal error, nghttp2 allows only the session's deletion
  } else if (context.is_input_closed) {
    context.close_reason = telemetry::CloseReason::client_closed;
    close_gracefully(context);
  }
}

// RFC 9113 5.1.1 makes HEADERS on a stream that the client knows to be closed a connection error.
// nghttp2 ignores the frame if it no longer has the stream.
void Http2Codec::check_headers_stream_id(std::int32_t id) {
  if (id > highest_opened_id_) {
    highest_opened_id_ = id;
  } else if (id > highest_reset_id_ && id <= nghttp2_session_get_last_proc_stream_id(session_) &&
             find_stream(id) == nullptr) {
    nghttp2_session_terminate_session(session_, NGHTTP2_PROTOCOL_ERROR);
  }
}

// Reserves in steps, so that a pass updates the shared budget once or twice. A connection's only
// stream is never refused: its size is bounded, and so is the number of connections.
bool Http2Codec::try_reserve_memory(std::size_t size) {
  constexpr std::size_t step_size = 16 << 10;
  if (size > unused_reservation_) {
    util::MemoryReservation& memory = context_->memory;
    if (!memory.try_resize(*context_->memory_budget, memory.get_size() + size + step_size,
                           max_input_memory_percent)) {
      return context_->streams.size() <= 1;
    }
    unused_reservation_ += size + step_size;
  }
  unused_reservation_ -= size;
  return true;
}

void Http2Codec::open_request(std::int32_t id) {
  http::Stream& stream = context_->open_stream();
  stream.id = id;
  stream.request.version = http::Version::http_2;
  nghttp2_session_set_stream_user_data(session_, id, &stream);
  partial_head_.stream = &stream;
  partial_head_.status = http::Status::ok;
  partial_head_.size = 0;
  partial_head_.has_priority = false;
  partial_head_.lines.clear();
}

// Returns false if the connection must close: a few bytes of HPACK can expand to megabytes.
bool Http2Codec::add_request_header(std::string_view name, std::string_view value) {
  constexpr std::size_t header_overhead = 32;
  PartialHead& head = partial_head_;
  head.size += name.size() + value.size() + header_overhead;
  if (head.size > 4 * http::max_head_size) return false;
  if (head.stream == nullptr || head.status != http::Status::ok) return true;

  http::RequestHead& request = head.stream->request;
  const auto copy_value = [&] { return http::concatenate({value}, head.stream->arena); };
  if (name == ":path" && value.size() > http::max_target_size) {
    head.status = http::Status::uri_too_long;
  } else if (head.size > http::max_head_size) {
    head.status = http::Status::head_too_large;
  } else if (!name.starts_with(':')) {
    head.has_priority |= name == "priority";
    head.lines.append(name).append(": ").append(value).append("\r\n");
  } else if (name == ":method") {
    request.set_method(copy_value());
  } else if (name == ":path") {
    request.target = copy_value();
  } else if (name == ":authority") {
    request.index_header(http::HeaderId::host, copy_value(), head.stream->arena);
  }
  return true;
}

void Http2Codec::complete_request_head(bool has_body) {
  PartialHead& head = partial_head_;
  if (head.stream == nullptr) return;
  http::Stream& stream = *std::exchange(head.stream, nullptr);
  stream.codec_buffer_size = 0;
  if (stream.state != http::Stream::State::receiving_head) return;
  if (!try_reserve_memory(stream.get_memory_usage() + head.lines.size())) {
    return submit_reset(stream, NGHTTP2_REFUSED_STREAM);
  }

  http::RequestHead& request = stream.request;
  request.header_lines = http::concatenate({head.lines}, stream.arena);
  http::for_each_header(request.header_lines, [&](std::string_view name, std::string_view value) {
    if (name == "content-length") request.content_length = util::parse_number<std::uint64_t>(value);
    const auto id = http::find_header_id(name);
    if (!id || head.status != http::Status::ok) return;
    // A Host that differs from :authority is rejected as a second Host.
    if (*id != http::HeaderId::host || !request.has(*id) ||
        !util::equals_ignore_case(request[*id], value))
      head.status = request.index_header(*id, value, stream.arena);
  });
  request.has_body = has_body;
  if (has_body) stream.create_request_body();

  // RFC 9218's default sends responses one after another, so a download would delay all later ones.
  if (!head.has_priority) {
    constexpr nghttp2_extpri incremental{NGHTTP2_EXTPRI_DEFAULT_URGENCY, 1};
    nghttp2_session_change_extpri_stream_priority(session_, stream.id, &incremental, 0);
  }
  sink_->accept_request(stream, head.status);
}

// The connection's window is returned at once, so that a stream whose handler is slow delays no
// other. The stream's own window is returned as its handler consumes the body.
void Http2Codec::append_request_body(std::int32_t id, std::string_view bytes) {
  nghttp2_session_consume_connection(session_, bytes.size());
  http::Stream* stream = find_stream(id);
  if (stream == nullptr || !stream->is_receiving_body()) return;
  stream->needs_continue = false;
  http::BodyBuffer& body = *stream->request_body;
  if (!body.is_discarding() && !try_reserve_memory(bytes.size()))
    return submit_reset(*stream, NGHTTP2_ENHANCE_YOUR_CALM);
  body.append(bytes);
}

}  // namespace prws::codec
