#pragma once

#include <nghttp2/nghttp2.h>

#include <span>
#include <string>
#include <vector>

#include "prws/codec/server_codec.hpp"

namespace prws::codec {

// HTTP/2 for one connection. nghttp2 does the framing, HPACK, flow control and scheduling.
class Http2Codec final : public ServerCodec {
 public:
  static constexpr std::uint32_t max_concurrent_streams = 128;

  // Throws std::bad_alloc.
  Http2Codec();
  Http2Codec(const Http2Codec&) = delete;
  Http2Codec& operator=(const Http2Codec&) = delete;
  ~Http2Codec() override;

  void decode_input(CodecContext& context, RequestSink& sink) override;
  void encode_output(CodecContext& context, OutputBuffer& output) override;
  bool wants_input(const CodecContext& context) const override;
  bool has_output(const CodecContext& context) const override;
  http::WaitReason update_wait_states(CodecContext& context) override;
  void reset_stream(CodecContext& context, http::Stream& stream,
                    telemetry::CloseReason reason) override;
  http::Stream* open_incomplete_request(CodecContext& context) override;
  void start_shutdown(CodecContext& context) override;
  void close_gracefully(CodecContext& context) override;
  bool interleaves_responses() const override { return true; }

 private:
  friend struct Http2Callbacks;

  // The request head that is being decoded. No other frame can come between its frames.
  struct PartialHead {
    http::Stream* stream = nullptr;
    http::Status status = http::Status::ok;
    std::size_t size = 0;  // as RFC 9113 counts a header list
    bool has_priority = false;
    std::string lines;
  };

  // src/codec/http2_callbacks.cpp
  int submit_headers(http::Stream& stream, std::span<const nghttp2_nv> headers);

  // src/codec/http2_decoder.cpp
  void check_headers_stream_id(std::int32_t id);
  void open_request(std::int32_t id);
  bool add_request_header(std::string_view name, std::string_view value);
  void complete_request_head(bool has_body);
  void append_request_body(std::int32_t id, std::string_view bytes);
  bool try_reserve_memory(std::size_t size);

  // src/codec/http2_codec.cpp
  http::Stream* find_stream(std::int32_t id) const;
  void return_window(const http::Stream& stream);
  void submit_interim_response(const http::Stream& stream, std::string_view status,
                               std::string_view header_lines);
  void submit_response(http::Stream& stream);
  void submit_reset(http::Stream& stream, std::uint32_t error_code);
  void record_progress(http::Stream& stream, std::size_t size);
  bool is_session_over() const;

  nghttp2_session* session_ = nullptr;

  // The arguments of the call in progress, for nghttp2's callbacks.
  CodecContext* context_ = nullptr;
  RequestSink* sink_ = nullptr;
  OutputBuffer* output_ = nullptr;

  PartialHead partial_head_;
  std::size_t unused_reservation_ = 0;             // within one `decode_input`
  std::vector<std::int32_t> deferred_stream_ids_;  // their response bodies were pending
  std::uint64_t sent_body_size_ = 0;
  Instant last_progress_time_;
  std::int32_t highest_opened_id_ = 0;
  std::int32_t highest_reset_id_ = 0;  // reset by the server, so its frames may still be in flight
  bool is_shutting_down_ = false;
};

}  // namespace prws::codec
