#pragma once

#include "prws/codec/server_codec.hpp"

namespace prws::codec {

// HTTP/1.0 and HTTP/1.1. Responses are sent in the order of the streams, and only the last stream
// can be receiving a body. The object has no state, so any thread may use it.
class Http1Codec final : public ServerCodec {
 public:
  static constexpr std::size_t max_pipelined_requests = 32;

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
  bool interleaves_responses() const override { return false; }
};

}  // namespace prws::codec
