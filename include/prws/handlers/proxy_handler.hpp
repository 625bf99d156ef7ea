#pragma once

#include "prws/handlers/static_file_handler.hpp"

namespace prws::handlers {

class ExchangeObserver;
struct ForwardingRoute;

// Serves the paths that have an upstream, in HTTP or FastCGI. It starts an Exchange for each
// request that it forwards, or a CachedRequest on a path with upstream.cache. Its base class
// applies the same rules as to files, and produces every response that no upstream does: files,
// redirects and errors.
class ProxyHandler final : public StaticFileHandler {
 public:
  void start_stream(http::Stream& stream, const routing::Route& route) const override;
  bool reject_stream(http::Stream& stream, const routing::Route& route,
                     http::Status status) const override;
  HandlerStatus process_stream(http::Stream& stream, const HandlerContext& context) const override;
  void build_response(http::Stream& stream, std::time_t date) const override;
  void finish_stream(http::Stream& stream, cache::ReleaseQueue::Collector& releases) const override;
};

// Forwards the request of a cache fill, to which no rule applies.
void start_fill_exchange(http::Stream& stream, const ForwardingRoute& route,
                         ExchangeObserver& observer);

// Sends the stream back to the lookup stage, to respond with `status` and its error page.
void reject_forwarded_stream(http::Stream& stream,
                             const std::shared_ptr<const routing::Policy>& policy,
                             http::Status status);

// Returns false, and logs that, if a request body of `size` bytes exceeds max_body_size.
bool check_body_size(http::Stream& stream, const routing::Policy& policy, std::uint64_t size);

}  // namespace prws::handlers
