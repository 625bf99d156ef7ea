#include "prws/codec/chunked_decoder.hpp"
#include "prws/codec/http1_parser.hpp"

namespace prws::codec {
namespace {

using BodyState = http::BodyBuffer::State;

struct ChunkedBodyState final : http::Stream::CodecState {
  ChunkedDecoder decoder;
};

void decode_chunked_body(InputBuffer& input, ChunkedDecoder& decoder, http::BodyBuffer& body) {
  using enum ChunkedDecoder::Status;
  while (body.get_free_size() > 0) {
    const auto [status, consumed_size, content] =
        decoder.decode_step(input.get_bytes(), body.get_free_size());
    body.append(content);
    input.consume_bytes(consumed_size);
    if (status == needs_input && !input.is_full()) return input.mark_incomplete();
    if (status != progress)
      return body.set_state(status == complete ? BodyState::complete : BodyState::failed);
  }
}

}  // namespace

void decode_request_body(InputBuffer& input, http::Stream& stream) {
  http::BodyBuffer& body = *stream.request_body;
  if (!stream.request.content_length && !stream.is_tunnel) {
    if (!stream.codec_state) stream.codec_state = std::make_unique<ChunkedBodyState>();
    return decode_chunked_body(input, static_cast<ChunkedBodyState&>(*stream.codec_state).decoder,
                               body);
  }
  const std::uint64_t remaining_size =
      stream.is_tunnel ? UINT64_MAX : *stream.request.content_length - body.get_received_size();
  const std::string_view bytes =
      input.get_bytes().substr(0, std::min<std::uint64_t>(remaining_size, body.get_free_size()));
  body.append(bytes);
  input.consume_bytes(bytes.size());
  if (bytes.size() == remaining_size) body.set_state(BodyState::complete);
}

}  // namespace prws::codec
