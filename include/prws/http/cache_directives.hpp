#pragma once

#include <optional>
#include <string_view>

#include "prws/os/clock.hpp"

namespace prws::http {

// RFC 9111 1.2.2: a larger number of seconds is read as this.
constexpr std::chrono::seconds max_delta_seconds{1LL << 31};

// Empty unless `text` consists of digits.
std::optional<Duration> parse_delta_seconds(std::string_view text);

// Removes the first directive from `list`, and returns it. A quoted argument may contain commas.
// Lenient caches also accept semicolons and spaces as separators.
std::string_view take_directive(std::string_view& list);

// The Cache-Control directives of a request or a response. A directive that names header fields
// applies to the whole message, an invalid time is 0, and the shortest of repeated times applies.
struct CacheDirectives {
  void add_directives(std::string_view list);

  std::optional<Duration> max_age;
  std::optional<Duration> shared_max_age;
  std::optional<Duration> max_stale;
  std::optional<Duration> min_fresh;
  std::optional<Duration> stale_while_revalidate;
  std::optional<Duration> stale_if_error;
  bool is_public = false;
  bool is_private = false;
  bool no_cache = false;
  bool no_store = false;
  bool no_transform = false;
  bool must_revalidate = false;  // or proxy-revalidate
  bool must_understand = false;
  bool only_if_cached = false;
};

}  // namespace prws::http
