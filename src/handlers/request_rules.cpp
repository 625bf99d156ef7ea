#include "prws/handlers/request_rules.hpp"

#include "prws/http/target.hpp"

namespace prws::handlers {

RequestRules& RequestRules::start(http::Stream& stream) {
  if (!stream.request_rules) stream.request_rules = std::make_unique<RequestRules>();
  stream.has_request_rules = true;
  return get(stream);
}

std::optional<routing::Rewrite> apply_request_rules(http::Stream& stream,
                                                    const routing::Router& router,
                                                    routing::Route& route) {
  const routing::VirtualHost& site = *route.host;
  RequestRules& rules = RequestRules::start(stream);
  rules.policy = route.policy ? route.policy : site.find_policy(stream.path);
  if (site.get_rewrites() == nullptr ||
      (!stream.is_secure && rules.policy->requires_https(stream.path)))
    return std::nullopt;
  const std::string_view query = http::get_query(stream.request.target);
  auto rewrite = site.get_rewrites()->find_rewrite(stream.path, query, stream.arena);
  if (!rewrite || rewrite->status != http::Status::ok) return rewrite;
  // A rule for all paths must not hide what the config says about this one.
  if (rules.policy->fixed_response ||
      (!site.redirects.empty() && site.find_redirect(std::string(stream.path))))
    return std::nullopt;

  std::string& target = rewrite->target;
  const std::size_t path_size = std::min(target.find('?'), target.size());
  const auto path =
      http::normalize_path(std::string_view(target).substr(0, path_size), stream.arena);
  if (!path) return routing::Rewrite{http::Status::bad_request, {}};
  if (path_size == target.size()) {
    target += query;
  } else if (path_size + 1 == target.size()) {
    target.pop_back();
  }
  rules.rewritten_target = std::move(target);
  rules.source_path = std::exchange(stream.path, *path);
  rules.source_policy = std::exchange(
      rules.policy, site.find_policy(std::array{rules.source_path, std::string(stream.path)}));
  route = router.find_route(stream.host, stream.path);
  return std::nullopt;
}

}  // namespace prws::handlers
