#pragma once

#include "prws/cache/file_cache.hpp"
#include "prws/http/stream.hpp"
#include "prws/routing/router.hpp"

namespace prws::handlers {

class ResponseCacheContext;

// What `process_stream` may use. Only the resource manager has one.
struct HandlerContext {
  cache::FileCache& cache;
  http::ConnectionId connection;  // to wake when a pending result is ready
  Instant now;
  ResponseCacheContext* responses = nullptr;  // without it, every request is forwarded directly
};

enum class HandlerStatus : std::uint8_t { ready, pending };

// Produces the responses of one kind of route. One object serves all threads, so a handler keeps
// its state in the stream (Stream::create_handler_state). No method may block, and none knows the
// HTTP version.
class Handler {
 public:
  // In the parse stage. `route` is valid only during the call. It must discard the request body,
  // unless it will read it.
  virtual void start_stream(http::Stream& stream, const routing::Route& route) const = 0;

  // In the parse stage, after `start_stream`, for a request that must get `status`. Returns false
  // to leave the response to `set_local_response`.
  virtual bool reject_stream(http::Stream& stream, const routing::Route& route,
                             http::Status status) const = 0;

  // In the lookup stage, for the first stream of each block of a batch, before `process_stream`.
  virtual void prefetch_entry(http::Stream& stream, const cache::FileCache& cache) const = 0;

  // In the lookup stage, which has one thread: keep it short. After `pending` it is called again
  // in each later pass of the connection, unless it has changed the stream's state.
  virtual HandlerStatus process_stream(http::Stream& stream,
                                       const HandlerContext& context) const = 0;

  // In the send stage, unless the stream was reset or got a local response. Sets `stream.response`
  // and `stream.response_body`.
  virtual void build_response(http::Stream& stream, std::time_t date) const = 0;

  // In the finalize stage, once, however the stream ended.
  virtual void finish_stream(http::Stream& stream,
                             cache::ReleaseQueue::Collector& releases) const = 0;

 protected:
  ~Handler() = default;
};

// Counts a request against its client's limits.
class RequestLimiter {
 public:
  // `stream` has its RequestRules, if its site has any. Returns false if a limit is exceeded.
  virtual bool admit_request(http::Stream& stream) = 0;

 protected:
  ~RequestLimiter() = default;
};

// Validates the request's target, applies the rewrites and the limits, selects the route and starts
// its handler. An invalid request gets a local response. `limiter` may be null.
void route_stream(http::Stream& stream, const routing::Router& router,
                  RequestLimiter* limiter = nullptr);

}  // namespace prws::handlers
