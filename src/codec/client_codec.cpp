#include "prws/codec/client_codec.hpp"

namespace prws::codec {

DecodeStatus ClientCodec::decode_response(std::string_view bytes, ResponseSink& sink) {
  std::string_view input = undecoded_input_.empty() ? bytes : undecoded_input_.append(bytes);
  const DecodeStatus status = decode_input(input, sink);
  if (status == DecodeStatus::incomplete && input.size() > max_upstream_head_size)
    return reject_response("a head, a chunk header or a trailer exceeds 64 KiB");
  if (input.size() != undecoded_input_.size()) std::string(input).swap(undecoded_input_);
  return status;
}

}  // namespace prws::codec
