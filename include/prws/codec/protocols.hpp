#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "prws/codec/server_codec.hpp"

// How a connection gets its codec.
namespace prws::codec {

inline constexpr std::string_view http2_preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

struct Protocol {
  // Null for the default protocol, whose codec all connections share.
  std::unique_ptr<ServerCodec> (*create_codec)();
  std::size_t memory_usage;  // of one such codec, without its streams
};

// HTTP/1. It keeps its state in the context and the streams, so an idle connection needs none.
ServerCodec& get_default_codec();

// From the first bytes of a cleartext connection. Empty if more bytes are needed.
std::optional<Protocol> detect_protocol(std::string_view input, bool allows_http2);

// From the result of ALPN.
Protocol select_protocol(bool is_http2_negotiated);

}  // namespace prws::codec
