#pragma once

#include <optional>

#include "prws/files/file_loader.hpp"
#include "prws/routing/router.hpp"

namespace prws::files {

// Checks the Authorization value in `key` by hashing it.
Resource load_verdict(const routing::Router& router, const CacheKey& key,
                      const LoadContext& context);

// Renews the successful verdict `context.previous` without hashing the password. Empty if the
// password file has changed.
std::optional<Resource> renew_verdict(const routing::Router& router, const CacheKey& key,
                                      const LoadContext& context);

}  // namespace prws::files
