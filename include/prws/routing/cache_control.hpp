#pragma once

#include "prws/routing/policy.hpp"

// Edits of the headers that control caching.
namespace prws::routing {

// Removes Expires and the headers that address CDNs and proxies, and sets Cache-Control to `value`.
void replace_cache_headers(HeaderMap& headers, std::string value);

// Forbids storage by shared caches. The directives for the client's own cache are kept.
void make_private(HeaderMap& headers);

}  // namespace prws::routing
