#pragma once

#include <fmt/format.h>

#include "prws/codec/client_codec.hpp"
#include "prws/http/stream.hpp"
#include "prws/routing/policy.hpp"

// From an upstream's response head to the one that the client gets.
namespace prws::handlers {

struct ForwardedTraits {
  bool has_date = false;
  bool is_event_stream = false;
  bool is_compressible = false;
  bool must_compress = false;  // with gzip, for this recipient
};

struct Recipient {
  bool is_secure = false;
  bool is_protected = false;                   // an access rule applies to the request
  const http::RequestHead* request = nullptr;  // null for the cache, which serves many
};

bool accepts_streamed_gzip(const http::RequestHead& request);

// Fills the empty `lines` with every header but Access-Control-Allow-Origin.
ForwardedTraits format_forwarded_headers(const codec::UpstreamHead& head,
                                         const routing::Policy& policy, const Recipient& recipient,
                                         fmt::memory_buffer& lines);

// Sets `stream.response`.
ForwardedTraits set_forwarded_response(http::Stream& stream, const codec::UpstreamHead& head,
                                       const routing::Policy& policy, bool is_protected);

// Adds Access-Control-Allow-Origin to `stream.response`, if `cors` allows the request's origin.
void add_allowed_origin(http::Stream& stream, const routing::Policy& policy);

// Adds the links of a 103 response to `stream.early_hints`.
void add_early_hints(http::Stream& stream, const codec::UpstreamHead& head);

}  // namespace prws::handlers
