#include "prws/handlers/proxy_handler.hpp"

#include "prws/handlers/cached_request.hpp"
#include "prws/handlers/local_response.hpp"
#include "prws/handlers/request_rules.hpp"
#include "prws/telemetry/error_log.hpp"

namespace prws::handlers {
namespace {

using http::Method;
using http::Status;

bool needs_file_lookup(const http::RequestHead& request, const routing::UpstreamOptions& options) {
  return options.is_php() || (options.try_files && !request.wants_websocket &&
                              (request.method == Method::get || request.method == Method::head));
}

// True if the resource manager has nothing to decide about the request.
bool is_plainly_allowed(const http::Stream& stream, const routing::Policy& policy) {
  return (stream.is_secure || !policy.requires_https(stream.path)) &&
         !policy.access_rule.requires_password(stream.client) && !policy.maintenance.is_enabled &&
         !policy.fixed_response && policy.access_rule.allows_client(stream.client) &&
         !is_cors_preflight(stream.request) && get_source_policy(stream) == nullptr;
}

void start_exchange(http::Stream& stream, ForwardingRoute route, ExchangeObserver* observer) {
  stream.exchange = new Exchange(stream, std::move(route), observer);
  stream.state = http::Stream::State::forwarding;
  stream.was_forwarded = true;
}

// For a request that has passed the rules of its path.
void start_forwarding(http::Stream& stream, ForwardingRoute route) {
  if (!check_body_size(stream, *route.policy, stream.request.content_length.value_or(0)))
    return reject_forwarded_stream(stream, route.policy, Status::content_too_large);
  if (route.policy->upstream.cache) return CachedRequest::start(stream, std::move(route));
  start_exchange(stream, std::move(route), nullptr);
}

bool is_served_by_cache(http::Stream& stream) {
  return stream.uses_response_cache &&
         stream.get_handler_state<StaticFileState>().rejection == Status::ok;
}

// Empty if the stream has been rejected, and needs its error page.
std::optional<HandlerStatus> process_cached_stream(http::Stream& stream,
                                                   const HandlerContext& context) {
  CachedRequest& request = CachedRequest::get(stream);
  const CachedRequest::Step step = request.process(context);
  if (step == CachedRequest::Step::ready) return HandlerStatus::ready;
  if (step == CachedRequest::Step::failed) {
    reject_forwarded_stream(stream, request.get_route().policy, request.get_failure_status());
    return std::nullopt;
  }
  if (step == CachedRequest::Step::forward) start_exchange(stream, request.get_route(), &request);
  return HandlerStatus::pending;
}

}  // namespace

void ProxyHandler::start_stream(http::Stream& stream, const routing::Route& route) const {
  StaticFileState& state = create_state(stream, route);
  state.may_forward = true;
  const routing::Policy& policy = *route.policy;
  if (stream.request.method == Method::trace || stream.request.method == Method::connect) {
    stream.request.keep_alive = false;
    return set_local_response(stream, Status::not_implemented);
  }
  if (const std::string_view error = diagnose_forwarded_target(stream, *route.host, policy);
      !error.empty())
    return set_local_response(stream, Status::bad_request, error);
  if (needs_file_lookup(stream.request, policy.upstream)) return;

  std::optional<routing::Redirect> redirect;
  if (!route.host->redirects.empty())
    redirect = route.host->find_redirect(std::string(stream.path));
  if (redirect || !is_plainly_allowed(stream, policy))
    return set_route_resource(stream, route.policy, std::move(redirect));
  start_forwarding(stream, {route.policy, nullptr, !policy.access_rule.is_open()});
}

bool ProxyHandler::reject_stream(http::Stream& stream, const routing::Route& route,
                                 Status status) const {
  if (stream.state == http::Stream::State::response_ready) return false;
  delete std::exchange(stream.exchange, nullptr);
  reject_forwarded_stream(stream, route.policy, status);
  return true;
}

HandlerStatus ProxyHandler::process_stream(http::Stream& stream,
                                           const HandlerContext& context) const {
  const auto& state = stream.get_handler_state<StaticFileState>();
  for (;;) {
    if (is_served_by_cache(stream)) {
      if (const auto status = process_cached_stream(stream, context)) return *status;
    }
    if (StaticFileHandler::process_stream(stream, context) == HandlerStatus::pending)
      return HandlerStatus::pending;
    if (!state.selection.is_forwarded) {
      stream.discard_request_body();
      return HandlerStatus::ready;
    }
    const files::Resource& resource = *state.selection.resource;
    start_forwarding(stream, {resource.policy, resource.script, is_protected(stream, resource)});
    if (stream.exchange != nullptr) return HandlerStatus::pending;
  }
}

void ProxyHandler::build_response(http::Stream& stream, std::time_t date) const {
  is_served_by_cache(stream) ? CachedRequest::get(stream).build_response(date)
                             : StaticFileHandler::build_response(stream, date);
}

void ProxyHandler::finish_stream(http::Stream& stream,
                                 cache::ReleaseQueue::Collector& releases) const {
  delete std::exchange(stream.exchange, nullptr);
  StaticFileHandler::finish_stream(stream, releases);
  if (stream.uses_response_cache) CachedRequest::get(stream).finish(releases);
}

void start_fill_exchange(http::Stream& stream, const ForwardingRoute& route,
                         ExchangeObserver& observer) {
  static constexpr ProxyHandler handler;
  stream.handler = &handler;
  stream.has_no_client = true;
  stream.create_handler_state<StaticFileState>();
  start_exchange(stream, route, &observer);
}

void reject_forwarded_stream(http::Stream& stream,
                             const std::shared_ptr<const routing::Policy>& policy, Status status) {
  auto& state = stream.get_handler_state<StaticFileState>();
  if (state.route_resource == nullptr && state.target_pin.entry == nullptr)
    set_route_resource(stream, policy);
  stream.discard_request_body();
  state.rejection = status;
  stream.state = http::Stream::State::processing;
}

bool check_body_size(http::Stream& stream, const routing::Policy& policy, std::uint64_t size) {
  if (size <= policy.max_body_size) [[likely]]
    return true;
  static telemetry::LogRateLimiter log_limiter;
  telemetry::log_rate_limited(log_limiter,
                              "413 for {} {}: the body exceeds max_body_size, which is {} bytes",
                              stream.request.method_name, stream.path, policy.max_body_size);
  stream.request.keep_alive = false;
  return false;
}

}  // namespace prws::handlers
