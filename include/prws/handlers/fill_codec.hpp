#pragma once

#include "prws/cache/response_cache.hpp"
#include "prws/codec/server_codec.hpp"
#include "prws/handlers/exchange.hpp"

namespace prws::handlers {

// What a fill's request is made from.
struct FillSource {
  const http::Stream& stream;
  const ForwardingRoute& route;
  RequestOrigin origin;
  const cache::ResponseEntry& entry;  // its response, if it has one, is revalidated
};

// The codec of a connection with no client. Its one stream is a GET for the whole response to
// `source.stream`, and its output goes into `fill`. So a fill has the timeouts, retries and limits
// of any forwarded request, and depends on no single client. Null if the request cannot be
// forwarded; `fill` has then failed.
std::unique_ptr<codec::ServerCodec> create_fill_codec(const FillSource& source,
                                                      cache::ResponseCache& cache,
                                                      std::shared_ptr<cache::Fill> fill);

}  // namespace prws::handlers
