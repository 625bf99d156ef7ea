#include "prws/handlers/handler.hpp"

#include "prws/handlers/local_response.hpp"
#include "prws/handlers/proxy_handler.hpp"
#include "prws/handlers/request_rules.hpp"
#include "prws/http/target.hpp"

namespace prws::handlers {
namespace {

const Handler& get_handler(routing::HandlerKind kind) {
  static constexpr StaticFileHandler static_file_handler;
  static constexpr ProxyHandler proxy_handler;
  if (kind == routing::HandlerKind::proxy) return proxy_handler;
  return static_file_handler;
}

// As with `redirects`, the path's access rules apply first.
void respond_with_rewrite(http::Stream& stream, routing::Rewrite rewrite) {
  if (http::is_error(rewrite.status))
    return set_local_response(stream, rewrite.status, ": the rewritten path is not valid");
  stream.get_handler_state<StaticFileState>().may_forward = true;
  set_route_resource(stream, RequestRules::get(stream).policy,
                     routing::Redirect{rewrite.status, std::move(rewrite.target)});
}

}  // namespace

void route_stream(http::Stream& stream, const routing::Router& router, RequestLimiter* limiter) {
  const auto is_admitted = [&] { return limiter == nullptr || limiter->admit_request(stream); };
  const auto target = http::parse_target(stream.request, stream.arena);
  if (!target) [[unlikely]] {
    stream.request.keep_alive = false;
    return set_local_response(stream, http::Status::bad_request);
  }
  if (target->path == "*") [[unlikely]] {
    return set_local_response(
        stream, is_admitted() ? http::Status::no_content : http::Status::too_many_requests);
  }
  stream.host = target->host;
  stream.path = target->path;
  routing::Route route = router.find_route(stream.host, stream.path);
  stream.site_id = route.host->id;
  std::optional<routing::Rewrite> rewrite;
  if (route.host->has_request_rules()) [[unlikely]] {
    rewrite = apply_request_rules(stream, router, route);
    if (rewrite) route.handler = routing::HandlerKind::static_file;
  }
  stream.handler = &get_handler(route.handler);
  stream.state = http::Stream::State::processing;
  stream.handler->start_stream(stream, route);
  if (rewrite) [[unlikely]]
    respond_with_rewrite(stream, *std::move(rewrite));
  if (!is_admitted() &&
      !stream.handler->reject_stream(stream, route, http::Status::too_many_requests))
    set_local_response(stream, http::Status::too_many_requests);
}

}  // namespace prws::handlers
