#pragma once

#include "prws/http/stream.hpp"
#include "prws/http/target.hpp"
#include "prws/routing/router.hpp"

namespace prws::handlers {

// What a stream keeps of its route on a site with rewrites, or with limits or logs of its own. The
// object is reused with the stream, so that a hit allocates nothing.
struct RequestRules final : http::Stream::Extension {
  static RequestRules& start(http::Stream& stream);
  static RequestRules& get(const http::Stream& stream) {
    return static_cast<RequestRules&>(*stream.request_rules);
  }

  void clear() { *this = {}; }

  // For the limits and the log. After a rewrite it has the rules of both paths.
  std::shared_ptr<const routing::Policy> policy;

  // These three are set only after an internal rewrite.
  std::shared_ptr<const routing::Policy> source_policy;
  std::string source_path;
  std::string rewritten_target;  // percent-encoded, with its query

  std::shared_ptr<Extension>
      request_permit;  // for clients.max_requests; pipelined requests share it
  bool is_throttled = false;
};

inline const routing::Policy* get_request_policy(const http::Stream& stream) {
  return stream.has_request_rules ? RequestRules::get(stream).policy.get() : nullptr;
}

// The policy of the path that the client asked for, if that was rewritten. It still guards access.
inline const routing::Policy* get_source_policy(const http::Stream& stream) {
  return stream.has_request_rules ? RequestRules::get(stream).source_policy.get() : nullptr;
}

// Just before the last write of the response, after which the client may start another request.
inline void release_request_permit(const http::Stream& stream) {
  if (stream.has_request_rules) RequestRules::get(stream).request_permit.reset();
}

inline bool has_protected_source(const http::Stream& stream) {
  const routing::Policy* source = get_source_policy(stream);
  return source != nullptr && !source->access_rule.is_open();
}

inline std::string_view get_rewritten_target(const http::Stream& stream) {
  return stream.has_request_rules ? RequestRules::get(stream).rewritten_target : std::string_view();
}

// With its question mark, or empty. After an internal rewrite, it is the new one.
inline std::string_view get_effective_query(const http::Stream& stream) {
  const std::string_view rewritten = get_rewritten_target(stream);
  return http::get_query(rewritten.empty() ? stream.request.target : rewritten);
}

// For a site with request rules. An internal rewrite changes `stream.path` and `route`. The result
// is a rewrite that the caller must respond with: a redirect or an error.
std::optional<routing::Rewrite> apply_request_rules(http::Stream& stream,
                                                    const routing::Router& router,
                                                    routing::Route& route);

}  // namespace prws::handlers
