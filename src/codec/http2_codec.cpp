// The output side of Http2Codec, its wait states and its shutdown.

#include "prws/codec/http2_codec.hpp"

#include <fmt/format.h>

#include "prws/http/date.hpp"
#include "prws/http/header_lines.hpp"

namespace prws::codec {
namespace {

// Some clients treat a response that overtakes its request as an error. So the response to a
// request whose body is discarded waits for the end of that body, unless it is larger than this or
// was being forwarded.
constexpr std::uint64_t max_awaited_body_size = 32 << 10;

bool is_response_delayed(const http::Stream& stream) {
  return stream.is_receiving_body() && stream.request_body->is_discarding() &&
         !stream.needs_continue && stream.exchange == nullptr &&
         std::max(stream.request_body->get_received_size(),
                  stream.request.content_length.value_or(0)) < max_awaited_body_size;
}

bool has_response_to_submit(const http::Stream& stream) {
  return (stream.state == http::Stream::State::processed ||
          stream.state == http::Stream::State::response_ready) &&
         !is_response_delayed(stream);
}

// A discarded body gets more window only after its response, when timeouts.linger bounds it.
bool has_window_to_return(const http::Stream& stream) {
  return stream.request_body && stream.request_body->get_unacknowledged_size() > 0 &&
         (!stream.request_body->is_discarding() || stream.state == http::Stream::State::finished);
}

// nghttp2 copies both strings, and converts the name to lower case.
nghttp2_nv make_header(std::string_view name, std::string_view value) {
  const auto to_bytes = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  return {to_bytes(name), to_bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

}  // namespace

http::Stream* Http2Codec::find_stream(std::int32_t id) const {
  return static_cast<http::Stream*>(nghttp2_session_get_stream_user_data(session_, id));
}

void Http2Codec::encode_output(CodecContext& context, OutputBuffer& output) {
  context_ = &context;
  output_ = &output;
  for (http::Stream& stream : context.streams) {
    if (stream.should_send_continue()) {
      submit_interim_response(stream, "100", {});
      stream.needs_continue = false;
    }
    if (!stream.early_hints.empty())
      submit_interim_response(stream, "103", std::exchange(stream.early_hints, {}));
    if (has_window_to_return(stream)) return_window(stream);
    if (stream.state == http::Stream::State::response_ready && !is_response_delayed(stream))
      submit_response(stream);
  }
  std::erase_if(deferred_stream_ids_, [this](std::int32_t id) {
    const http::Stream* stream = find_stream(id);
    if (stream != nullptr && stream->response_body.get_pending_since()) return false;
    if (stream != nullptr) nghttp2_session_resume_data(session_, id);
    return true;
  });

  while (!output.is_full()) {
    const std::uint8_t* bytes = nullptr;
    const ssize_t size = nghttp2_session_mem_send(session_, &bytes);
    if (size < 0) {
      context.close_reason = telemetry::CloseReason::no_room;
      context.is_finished = true;
      return;
    }
    if (size == 0) break;
    output << std::string_view(reinterpret_cast<const char*>(bytes),
                               static_cast<std::size_t>(size));
  }
  context.is_finished = is_session_over();
}

// The initial window limits an upload to 64 KiB for each round trip. So it grows once the handler
// has consumed twice that, unless memory is short or the connection has many streams.
void Http2Codec::return_window(const http::Stream& stream) {
  constexpr std::int32_t upload_window_size = 512 << 10;
  constexpr std::size_t max_stream_count = 16;
  constexpr unsigned max_memory_percent = 25;
  http::BodyBuffer& body = *stream.request_body;
  nghttp2_session_consume_stream(session_, stream.id, body.acknowledge_consumed());
  if (body.get_capacity() == upload_window_size ||
      body.get_received_size() <= 2 * http::BodyBuffer::initial_capacity ||
      context_->streams.size() > max_stream_count ||
      context_->memory_budget->is_above(max_memory_percent)) {
    return;
  }
  body.set_capacity(upload_window_size);
  nghttp2_session_set_local_window_size(session_, 0, stream.id, upload_window_size);
  nghttp2_session_set_local_window_size(session_, 0, 0, 2 * upload_window_size);
}

void Http2Codec::submit_interim_response(const http::Stream& stream, std::string_view status,
                                         std::string_view header_lines) {
  std::vector<nghttp2_nv> headers{make_header(":status", status)};
  http::for_each_header(header_lines, [&](std::string_view name, std::string_view value) {
    headers.push_back(make_header(name, value));
  });
  nghttp2_submit_headers(session_, 0, stream.id, nullptr, headers.data(), headers.size(), nullptr);
}

void Http2Codec::submit_response(http::Stream& stream) {
  const http::ResponseHead& response = stream.response;
  const fmt::format_int status(http::to_code(response.status));
  const fmt::format_int length(response.content_length.value_or(0));

  thread_local std::vector<nghttp2_nv> headers;
  headers.clear();
  const auto add_header = [](std::string_view name, std::string_view value) {
    headers.push_back(make_header(name, value));
  };
  add_header(":status", {status.data(), status.size()});
  if (!response.has_date) http::for_each_header(http::get_date_header(context_->date), add_header);
  for (const std::string_view lines : response.header_blocks)
    http::for_each_header(lines, add_header);
  if (response.content_length) add_header("content-length", {length.data(), length.size()});

  if (submit_headers(stream, headers) != 0) return submit_reset(stream, NGHTTP2_INTERNAL_ERROR);
  stream.needs_continue = false;
  stream.last_progress_time = context_->now;
  stream.response_date = context_->date;
  stream.state = http::Stream::State::sending;
  context_->has_progress = true;
}

void Http2Codec::submit_reset(http::Stream& stream, std::uint32_t error_code) {
  stream.state = http::Stream::State::finished;
  stream.discard_request_body();
  if (stream.is_receiving_body()) stream.request_body->set_state(http::BodyBuffer::State::failed);
  nghttp2_submit_rst_stream(session_, 0, stream.id, error_code);
}

// Progress counts in units of min_progress_size, so that tiny window updates extend no deadline.
void Http2Codec::record_progress(http::Stream& stream, std::size_t size) {
  const auto completes_unit = [size](std::uint64_t previous_size) {
    return previous_size % http::min_progress_size + size >= http::min_progress_size;
  };
  if (completes_unit(stream.response_body.get_consumed_size()))
    stream.last_progress_time = context_->now;
  if (completes_unit(sent_body_size_)) last_progress_time_ = context_->now;
  sent_body_size_ += size;
  context_->has_progress = true;
}

bool Http2Codec::is_session_over() const {
  return nghttp2_session_want_read(session_) == 0 && nghttp2_session_want_write(session_) == 0;
}

// New requests and window updates arrive while responses are sent.
bool Http2Codec::wants_input(const CodecContext& /*context*/) const { return true; }

bool Http2Codec::has_output(const CodecContext& context) const {
  const auto has_frame_to_submit = [](const http::Stream& stream) {
    return has_response_to_submit(stream) || has_window_to_return(stream) ||
           stream.should_send_continue() || !stream.early_hints.empty();
  };
  const auto can_resume = [this](std::int32_t id) {
    const http::Stream* stream = find_stream(id);
    return stream == nullptr || !stream->response_body.get_pending_since();
  };
  return nghttp2_session_want_write(session_) != 0 ||
         std::ranges::any_of(context.streams, has_frame_to_submit) ||
         std::ranges::any_of(deferred_stream_ids_, can_resume) || is_session_over();
}

http::WaitReason Http2Codec::update_wait_states(CodecContext& context) {
  using enum http::Stream::State;
  const bool has_connection_window = nghttp2_session_get_remote_window_size(session_) > 0;
  for (http::Stream& stream : context.streams) {
    if (stream.state == sending) {
      const bool has_stream_window =
          nghttp2_session_get_stream_remote_window_size(session_, stream.id) > 0;
      stream.update_wait_state(context.now, has_stream_window && has_connection_window
                                                ? http::WaitReason::none
                                                : http::WaitReason::flow_control);
      // A stream that only waits behind others is not stalled while those make progress.
      if (has_stream_window)
        stream.last_progress_time = std::max(stream.last_progress_time, last_progress_time_);
      if (stream.wait.reason == http::WaitReason::flow_control)
        stream.wait.since = stream.last_progress_time;
    } else if (stream.state == finished) {
      stream.set_wait_reason(
          stream.is_receiving_body() ? http::WaitReason::discarding_body : http::WaitReason::none,
          context.now);
    } else {
      const bool awaits_request = stream.state == receiving_head ||
                                  (stream.state != processing && is_response_delayed(stream));
      stream.update_wait_state(
          context.now, awaits_request ? http::WaitReason::request_body : http::WaitReason::none);
    }
  }
  return context.streams.empty() ? http::WaitReason::idle : http::WaitReason::none;
}

void Http2Codec::reset_stream(CodecContext& /*context*/, http::Stream& stream,
                              telemetry::CloseReason reason) {
  submit_reset(stream,
               reason == telemetry::CloseReason::completed ? NGHTTP2_NO_ERROR : NGHTTP2_CANCEL);
}

// An incomplete request already has a stream, with a deadline of its own.
http::Stream* Http2Codec::open_incomplete_request(CodecContext& /*context*/) { return nullptr; }

void Http2Codec::start_shutdown(CodecContext& /*context*/) {
  if (std::exchange(is_shutting_down_, true)) return;
  nghttp2_submit_shutdown_notice(session_);
  nghttp2_submit_ping(session_, 0, nullptr);
}

void Http2Codec::close_gracefully(CodecContext& /*context*/) {
  nghttp2_session_terminate_session(session_, NGHTTP2_NO_ERROR);
}

}  // namespace prws::codec
