#include "prws/admin/explain_cache.hpp"

#include <fmt/format.h>

#include "prws/handlers/cached_request.hpp"

namespace prws::admin {
namespace {

std::string describe_stored_response(const cache::ResponseEntry& entry, bool has_credentials) {
  const cache::ResponseMetadata& stored = *entry.metadata;
  if (has_credentials && !stored.is_public) {
    return "not used, because the request has Cookie or Authorization, and the cached response has "
           "no Cache-Control: public or s-maxage";
  }
  const Duration age = stored.freshness.get_age(Clock::now());
  const Duration remaining = stored.freshness.lifetime - age;
  std::string_view vary = stored.vary;
  vary.remove_suffix(vary.empty() ? 0 : 1);
  return fmt::format("cached: status {}, {} bytes, age {}s, {} for {}s{}{}",
                     http::to_code(stored.status), entry.resource.get_identity().body->size,
                     age / 1s, remaining > 0s ? "fresh" : "stale", std::chrono::abs(remaining) / 1s,
                     vary.empty() ? "" : "; one variant by ", vary);
}

std::string describe_entry(const cache::ResponseEntry* entry, bool has_credentials) {
  using Bypass = cache::ResponseEntry::Bypass;
  if (entry != nullptr && entry->metadata) return describe_stored_response(*entry, has_credentials);
  if (entry != nullptr && entry->fill) return "not cached yet; a fill is in progress";
  if (entry == nullptr || entry->bypass == Bypass::none || entry->is_known_storable)
    return "not cached; the next request starts a fill";
  return fmt::format(
      "not cached, because the last response{} had {}",
      entry->bypass == Bypass::all ? "" : " to a request with Cookie or Authorization",
      entry->refusal);
}

}  // namespace

std::string describe_cache_state(const http::Stream& stream, Control* control) {
  if (!stream.uses_response_cache) return {};
  const handlers::CachedRequest& request = handlers::CachedRequest::get(stream);
  if (!request.get_bypass_reason().empty())
    return fmt::format("not used, because the request has {}", request.get_bypass_reason());
  if (control == nullptr) return "enabled; `prws ctl explain URL` shows what a running server has";
  std::string description;
  control->access_response_cache([&](cache::ResponseCache& cache) {
    description = describe_entry(request.find_entry(cache), request.has_credentials());
  });
  return fmt::format("{} (key {})", description, request.get_url());
}

}  // namespace prws::admin
