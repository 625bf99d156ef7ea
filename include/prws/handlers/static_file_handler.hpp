#pragma once

#include "prws/handlers/handler.hpp"
#include "prws/handlers/request_rules.hpp"
#include "prws/routing/router.hpp"

namespace prws::handlers {

// The result of the lookup. Its pointers are valid while the stream's pins are held.
struct FileSelection {
  http::Status status = http::Status::ok;
  bool varies_by_navigation = false;  // `spa` responds differently to a navigation
  bool redirects_to_https = false;
  bool is_fixed = false;  // the response is that of `respond`
  bool is_maintenance = false;
  bool is_forwarded = false;  // the request has passed every rule, and belongs to the upstream
  const files::Resource* resource = nullptr;
  const files::Representation* representation = nullptr;  // of the file, or of the error page
  const routing::Policy* refusing_policy = nullptr;       // for a 401, or the 503 of maintenance
};

struct StaticFileState {
  files::CacheKey key;
  http::CodingPreference codings{};
  std::uint8_t passed_policy_count = 0;  // of Resource::access_policies
  bool may_forward = false;
  http::Status rejection = http::Status::ok;
  cache::Pin target_pin;
  cache::Pin credential_pin;
  cache::Pin page_pin;                              // the error page, or the single-page app
  const files::Resource* route_resource = nullptr;  // owned; in place of the target's
  FileSelection selection;
};

// Serves files, listings and redirects from the file cache.
class StaticFileHandler : public Handler {
 public:
  // src/handlers/static_file_handler.cpp
  void start_stream(http::Stream& stream, const routing::Route& route) const override;
  bool reject_stream(http::Stream& stream, const routing::Route& route,
                     http::Status status) const override;
  void prefetch_entry(http::Stream& stream, const cache::FileCache& cache) const override;
  HandlerStatus process_stream(http::Stream& stream, const HandlerContext& context) const override;
  void finish_stream(http::Stream& stream, cache::ReleaseQueue::Collector& releases) const override;

  // src/handlers/static_file_response.cpp
  void build_response(http::Stream& stream, std::time_t date) const override;

 protected:
  static StaticFileState& create_state(http::Stream& stream, const routing::Route& route);
};

// Gives the stream what the rules say about its path, without a lookup on disk, so that a slow disk
// cannot delay it.
void set_route_resource(http::Stream& stream, const std::shared_ptr<const routing::Policy>& policy,
                        std::optional<routing::Redirect> redirect = {});

// True if an access rule applies to the request.
inline bool is_protected(const http::Stream& stream, const files::Resource& resource) {
  return !resource.access_policies.empty() || has_protected_source(stream);
}

// Browsers send a CORS preflight without credentials.
inline bool is_cors_preflight(const http::RequestHead& request) {
  return request.method == http::Method::options && request.has(http::HeaderId::origin) &&
         request.has(http::HeaderId::preflight_method);
}

}  // namespace prws::handlers
