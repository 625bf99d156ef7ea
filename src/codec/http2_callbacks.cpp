// Creates the nghttp2 session, and connects its callbacks to Http2Codec.

#include <nghttp2/nghttp2.h>

#include <cstring>

#include "prws/codec/http2_codec.hpp"

namespace prws::codec {

struct Http2Callbacks {
  static Http2Codec& get_codec(void* user_data) { return *static_cast<Http2Codec*>(user_data); }

  static std::string_view to_text(const std::uint8_t* bytes, std::size_t size) {
    return {reinterpret_cast<const char*>(bytes), size};
  }

  static bool is_request_head(const nghttp2_frame* frame) {
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
  }

  static int on_begin_frame(nghttp2_session* /*session*/, const nghttp2_frame_hd* header,
                            void* user_data) {
    if (header->type == NGHTTP2_HEADERS)
      get_codec(user_data).check_headers_stream_id(header->stream_id);
    return 0;
  }

  static int on_begin_headers(nghttp2_session* /*session*/, const nghttp2_frame* frame,
                              void* user_data) {
    if (is_request_head(frame)) get_codec(user_data).open_request(frame->hd.stream_id);
    return 0;
  }

  static int on_header(nghttp2_session* /*session*/, const nghttp2_frame* frame,
                       const std::uint8_t* name, std::size_t name_size, const std::uint8_t* value,
                       std::size_t value_size, std::uint8_t /*flags*/, void* user_data) {
    const bool may_continue =
        !is_request_head(frame) || get_codec(user_data).add_request_header(
                                       to_text(name, name_size), to_text(value, value_size));
    return may_continue ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
  }

  static int on_data_chunk(nghttp2_session* /*session*/, std::uint8_t /*flags*/, std::int32_t id,
                           const std::uint8_t* bytes, std::size_t size, void* user_data) {
    get_codec(user_data).append_request_body(id, to_text(bytes, size));
    return 0;
  }

  static int on_frame_received(nghttp2_session* session, const nghttp2_frame* frame,
                               void* user_data) {
    Http2Codec& codec = get_codec(user_data);
    const nghttp2_frame_hd& header = frame->hd;
    const bool ends_stream = (header.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    if (is_request_head(frame)) {
      codec.complete_request_head(!ends_stream);
    } else if ((header.type == NGHTTP2_DATA || header.type == NGHTTP2_HEADERS) && ends_stream) {
      const http::Stream* stream = codec.find_stream(header.stream_id);
      if (stream != nullptr && stream->is_receiving_body())
        stream->request_body->set_state(http::BodyBuffer::State::complete);
    } else if (header.type == NGHTTP2_PING && (header.flags & NGHTTP2_FLAG_ACK) != 0 &&
               codec.is_shutting_down_) {
      // The client has seen the first GOAWAY, so every stream that it opened has arrived.
      nghttp2_submit_goaway(session, 0, nghttp2_session_get_last_proc_stream_id(session),
                            NGHTTP2_NO_ERROR, nullptr, 0);
    }
    return 0;
  }

  static int on_invalid_frame(nghttp2_session* /*session*/, const nghttp2_frame* frame,
                              int /*error*/, void* user_data) {
    std::int32_t& highest = get_codec(user_data).highest_reset_id_;
    highest = std::max(highest, frame->hd.stream_id);
    return 0;
  }

  static int on_frame_sent(nghttp2_session* session, const nghttp2_frame* frame, void* user_data) {
    const nghttp2_frame_hd& header = frame->hd;
    if (header.type == NGHTTP2_RST_STREAM) return on_invalid_frame(session, frame, 0, user_data);
    // The rest of the request body is drained as in HTTP/1. After an immediate RST_STREAM,
    // curl 7.88 would discard the response.
    if (header.stream_id != 0 && (header.flags & NGHTTP2_FLAG_END_STREAM) != 0 &&
        nghttp2_session_get_stream_remote_close(session, header.stream_id) == 0) {
      if (http::Stream* stream = get_codec(user_data).find_stream(header.stream_id)) {
        stream->state = http::Stream::State::finished;
        stream->discard_request_body();
      }
    }
    return 0;
  }

  static int on_frame_not_sent(nghttp2_session* session, const nghttp2_frame* frame, int error,
                               void* /*user_data*/) {
    if (frame->hd.type == NGHTTP2_HEADERS && error == NGHTTP2_ERR_FRAME_SIZE_ERROR) {
      nghttp2_submit_rst_stream(session, 0, frame->hd.stream_id, NGHTTP2_INTERNAL_ERROR);
    }
    return 0;
  }

  static int on_stream_closed(nghttp2_session* session, std::int32_t id, std::uint32_t /*error*/,
                              void* user_data) {
    Http2Codec& codec = get_codec(user_data);
    http::Stream* stream = codec.find_stream(id);
    if (stream == nullptr) return 0;
    nghttp2_session_set_stream_user_data(session, id, nullptr);
    if (codec.partial_head_.stream == stream) codec.partial_head_.stream = nullptr;
    codec.context_->close_stream(*stream);
    return 0;
  }

  // A body in memory is copied once, by `send_data`. Any other goes through nghttp2's buffer.
  static ssize_t read_body(nghttp2_session* /*session*/, std::int32_t id, std::uint8_t* buffer,
                           std::size_t max_size, std::uint32_t* flags, nghttp2_data_source* source,
                           void* user_data) {
    Http2Codec& codec = get_codec(user_data);
    auto& stream = *static_cast<http::Stream*>(source->ptr);
    http::BodySource& body = stream.response_body;
    OutputBuffer& output = *codec.output_;
    const http::BodyChunk chunk =
        body.peek_chunk(std::min(max_size, output.get_soft_limit()), false, output.body_context);
    if (chunk.kind == http::BodyChunk::Kind::error) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (chunk.kind == http::BodyChunk::Kind::pending) {
      codec.deferred_stream_ids_.push_back(id);
      return NGHTTP2_ERR_DEFERRED;
    }
    if (body.is_in_memory()) {
      const bool is_last =
          body.peek_chunk(UINT64_MAX, false, output.body_context).size == chunk.size;
      *flags |= NGHTTP2_DATA_FLAG_NO_COPY | (is_last ? NGHTTP2_DATA_FLAG_EOF : 0);
    } else if (chunk.kind == http::BodyChunk::Kind::data) {
      std::memcpy(buffer, chunk.bytes, chunk.size);
      codec.record_progress(stream, chunk.size);
      body.consume_bytes(chunk.size);
    }
    if (chunk.kind == http::BodyChunk::Kind::end || body.is_finished())
      *flags |= NGHTTP2_DATA_FLAG_EOF;
    return static_cast<ssize_t>(chunk.size);
  }

  static int send_data(nghttp2_session* /*session*/, nghttp2_frame* /*frame*/,
                       const std::uint8_t* frame_header, std::size_t size,
                       nghttp2_data_source* source, void* user_data) {
    constexpr std::size_t frame_header_size = 9;
    Http2Codec& codec = get_codec(user_data);
    auto& stream = *static_cast<http::Stream*>(source->ptr);
    OutputBuffer& output = *codec.output_;
    const http::BodyChunk chunk = stream.response_body.peek_chunk(size, false, output.body_context);
    output << to_text(frame_header, frame_header_size) << std::string_view(chunk.bytes, size);
    codec.record_progress(stream, size);
    stream.response_body.consume_bytes(size);
    return output.is_full() ? NGHTTP2_ERR_PAUSE : 0;
  }

  static const nghttp2_session_callbacks* create_callbacks() {
    nghttp2_session_callbacks* callbacks = nullptr;
    if (nghttp2_session_callbacks_new(&callbacks) != 0) throw std::bad_alloc();
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data_chunk);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, send_data);
    return callbacks;
  }

  static const nghttp2_option* create_options() {
    nghttp2_option* options = nullptr;
    if (nghttp2_option_new(&options) != 0) throw std::bad_alloc();
    nghttp2_option_set_max_continuations(options, 8);
    nghttp2_option_set_stream_reset_rate_limit(options, 1000, 33);  // burst, and rate per second
    nghttp2_option_set_max_send_header_block_length(options, OutputBuffer::max_response_head_size);
    nghttp2_option_set_no_auto_window_update(options, 1);
    return options;
  }
};

Http2Codec::Http2Codec() {
  static const nghttp2_session_callbacks* const callbacks = Http2Callbacks::create_callbacks();
  static const nghttp2_option* const options = Http2Callbacks::create_options();
  if (nghttp2_session_server_new2(&session_, callbacks, this, options) != 0) throw std::bad_alloc();
  // nghttp2 1.65 removed RFC 7540's priorities, and interleaves responses only with this setting.
  // Earlier versions interleave by default, and with it cannot reject DATA on a closed stream.
  const bool has_only_rfc9218_priorities = nghttp2_version(0x014100) != nullptr;
  const auto settings = std::to_array<nghttp2_settings_entry>(
      {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, max_concurrent_streams},
       {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, http::max_head_size},
       {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, has_only_rfc9218_priorities ? 1U : 0U}});
  nghttp2_submit_settings(session_, 0, settings.data(), settings.size());
  telemetry::count(telemetry::Counter::http2_connections);
}

Http2Codec::~Http2Codec() { nghttp2_session_del(session_); }

int Http2Codec::submit_headers(http::Stream& stream, std::span<const nghttp2_nv> headers) {
  const nghttp2_data_provider body{{.ptr = &stream}, Http2Callbacks::read_body};
  return nghttp2_submit_response(session_, stream.id, headers.data(), headers.size(),
                                 stream.response_body.is_finished() ? nullptr : &body);
}

}  // namespace prws::codec
