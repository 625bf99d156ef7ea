#pragma once

#include <cstdint>
#include <string_view>

#include "prws/util/hash.hpp"

namespace prws::files {

// Identifies a cache entry.
struct CacheKey {
  enum class Kind : std::uint8_t {
    page,          // `scope` is a site's id, and `text` a normalised path
    json_listing,  // the same, if the client accepts a directory listing as JSON
    password,      // `scope` is a password file's id, and `text` an Authorization value
    response       // `text` is a URL and `scope` 0, or see cache::ResponseEntry::variant_scope
  };

  CacheKey() = default;
  CacheKey(Kind key_kind, std::uint64_t key_scope, std::string_view key_text)
      : hash(util::hash_text(key_text, key_scope + static_cast<std::uint64_t>(key_kind))),
        scope(key_scope),
        text(key_text),
        kind(key_kind) {}

  bool operator==(const CacheKey&) const = default;

  std::uint64_t hash = 0;
  std::uint64_t scope = 0;
  std::string_view text;
  Kind kind = Kind::page;
};

}  // namespace prws::files
