#include "prws/codec/protocols.hpp"

#include "prws/codec/http1_codec.hpp"
#include "prws/codec/http2_codec.hpp"

namespace prws::codec {
namespace {

constexpr Protocol http1_protocol{nullptr, 0};

// nghttp2's session, frame buffer, HPACK tables and closed streams.
constexpr Protocol http2_protocol{
    []() -> std::unique_ptr<ServerCodec> { return std::make_unique<Http2Codec>(); }, 48 << 10};

Http1Codec shared_http1_codec;

}  // namespace

ServerCodec& get_default_codec() { return shared_http1_codec; }

std::optional<Protocol> detect_protocol(std::string_view input, bool allows_http2) {
  if (input.empty()) return std::nullopt;
  const std::string_view start = input.substr(0, http2_preface.size());
  if (!allows_http2 || !http2_preface.starts_with(start)) return http1_protocol;
  return start == http2_preface ? std::optional(http2_protocol) : std::nullopt;
}

Protocol select_protocol(bool is_http2_negotiated) {
  return is_http2_negotiated ? http2_protocol : http1_protocol;
}

}  // namespace prws::codec
