#pragma once

#include <atomic>

#include "prws/cache/entry.hpp"
#include "prws/http/freshness.hpp"

namespace prws::cache {

class Fill;

// All of an upstream's response but its body. Immutable.
struct ResponseMetadata : http::Cacheability {
  bool matches_variant(std::string_view request_lines) const {
    std::string request_variant;
    http::append_variant(request_variant, vary, request_lines);
    return request_variant == variant;
  }

  http::Status status{};
  std::string header_lines;  // for clients, without Age and those of `content`
  std::string
      upstream_lines;   // as received, without Date and Age; empty if it cannot be revalidated
  std::string variant;  // http::append_variant of the request
  files::Representation::Metadata content;
  bool is_compressible = false;
};

// What the response cache knows about a URL, or about one variant of it. The holder of a pin may
// read `metadata`, and set `is_known_storable`.
struct ResponseEntry final : Entry {
  // The requests that go directly to the upstream, because the last response was not storable.
  enum class Bypass : std::uint8_t { none, with_credentials, all };

  ResponseEntry(const files::CacheKey& entry_key, std::uint64_t entry_route_id)
      : Entry(entry_key), route_id(entry_route_id) {}

  std::uint64_t get_extra_bytes() const override;

  const std::uint64_t route_id;
  std::shared_ptr<const ResponseMetadata> metadata;  // null unless a response is stored

  // If the URL's responses have Vary, each variant has its own entry, with this scope in its key.
  // No scope is used twice, so removing this entry invalidates them all.
  std::uint64_t variant_scope = 0;
  std::string vary;

  std::shared_ptr<Fill> fill;  // in progress, and open to further requests
  bool has_timed_out = false;  // the last revalidation
  Bypass bypass = Bypass::none;
  std::string_view refusal;                     // why `bypass` is set
  std::atomic<bool> is_known_storable = false;  // as a response that was forwarded directly shows
};

}  // namespace prws::cache
