#pragma once

#include "prws/cache/response_cache.hpp"
#include "prws/codec/server_codec.hpp"
#include "prws/handlers/exchange.hpp"
#include "prws/handlers/fill_reader.hpp"
#include "prws/handlers/handler.hpp"

namespace prws::handlers {

// The response cache, and what a miss needs to know about the connection that is being processed.
class ResponseCacheContext {
 public:
  explicit ResponseCacheContext(cache::ResponseCache& response_cache) : cache(response_cache) {}

  virtual RequestOrigin get_origin() const = 0;

  // True if the stream's response must wait for that of an earlier stream.
  virtual bool is_behind_other_stream(const http::Stream& stream) const = 0;

  // Runs `codec` on a new connection with no client. Empty if no descriptor is left.
  virtual std::optional<http::ConnectionId> open_fill_connection(
      std::unique_ptr<codec::ServerCodec> codec) = 0;

  cache::ResponseCache& cache;

 protected:
  ~ResponseCacheContext() = default;
};

// One request on a path with upstream.cache, after it has passed the path's rules. It is answered
// from the cache, from a fill, or by an exchange of its own.
//
// cached_request.cpp has the choice between those, and cached_response.cpp the response.
class CachedRequest final : public http::Stream::Extension, public ExchangeObserver {
 public:
  enum class Step : std::uint8_t {
    ready,    // call `build_response`
    pending,  // the connection will be woken
    forward,  // start an exchange that this observes
    failed    // respond with `get_failure_status`
  };

  // In the order of their counters.
  enum class Result : std::uint8_t { hit, miss, stale, revalidated, collapsed, bypass };

  // A stream keeps its object when it is reused, so that a hit allocates nothing.
  static void start(http::Stream& stream, ForwardingRoute route);
  static CachedRequest& get(const http::Stream& stream) {
    return static_cast<CachedRequest&>(*stream.cached_request);
  }

  explicit CachedRequest(http::Stream& stream) : stream_(stream) {}

  Step process(const HandlerContext& context);
  void build_response(std::time_t date);
  void finish(cache::ReleaseQueue::Collector& releases);

  const ForwardingRoute& get_route() const { return route_; }
  http::Status get_failure_status() const { return state_.failure_status; }

  // For the access log. The name is empty if there is no result yet.
  std::string_view get_result_name() const;
  std::optional<telemetry::UpstreamSummary> get_fill_summary() const;

  // For `explain`. The reason is empty unless the request itself cannot use the cache.
  std::string_view get_bypass_reason() const { return state_.bypass_reason; }
  const std::string& get_url() const { return url_; }
  bool has_credentials() const { return state_.has_credentials; }
  const cache::ResponseEntry* find_entry(cache::ResponseCache& cache) const;

 private:
  // What is reset for each request.
  struct State {
    cache::ResponseKey key;
    http::CacheDirectives directives;
    cache::Pin pin;
    cache::ResponseCache* cache = nullptr;
    const cache::ResponseMetadata* metadata = nullptr;      // the entry's, or else the fill's
    const files::Representation* representation = nullptr;  // null while the fill produces the body
    Duration age{};
    std::string_view bypass_reason;
    std::string_view forward_reason;  // for Cache-Status; empty if the upstream was not asked
    std::optional<Result> result;
    std::optional<std::uint64_t> storable_size;  // so far, of a response that is forwarded directly
    std::uint64_t max_body_size = 0;
    http::Status failure_status{};
    std::uint8_t join_count = 0;
    bool has_credentials = false;
    bool is_leader = false;  // the fill's request was made from this one
  };

  // cached_request.cpp
  void read_request();
  bool needs_whole_body() const;
  std::optional<Step> look_up(const HandlerContext& context);
  std::optional<Step> follow_fill(const HandlerContext& context);
  std::optional<Step> handle_fill_failure();
  bool may_use_fill(const cache::Fill::Progress& progress) const;
  bool should_bypass(cache::ResponseEntry& entry) const;
  bool start_fill(const HandlerContext& context, bool is_shared, bool is_awaited);
  Step select_entry(Result result, Instant now);
  Step select_fill(const HandlerContext& context);
  Step forward();
  void leave_fill();
  void set_result(Result result);
  cache::ResponseEntry& get_entry() const {
    return static_cast<cache::ResponseEntry&>(*state_.pin.entry);
  }

  // cached_response.cpp
  void start_streamed_response();
  void add_cache_headers();
  void observe_head(const codec::UpstreamHead& head, Instant request_time, Instant now) override;
  void observe_body(std::size_t size) override;
  void observe_completion() override;
  void invalidate_changed_urls(const codec::UpstreamHead& head) const;

  http::Stream& stream_;
  State state_;
  ForwardingRoute route_;
  std::string url_;
  std::unique_ptr<FillReader> reader_;
};

}  // namespace prws::handlers
