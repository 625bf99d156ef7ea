#include "prws/http/cache_directives.hpp"

#include "prws/util/number.hpp"
#include "prws/util/text.hpp"

namespace prws::http {
namespace {

constexpr auto flag_directives =
    std::to_array<std::pair<std::string_view, bool CacheDirectives::*>>(
        {{"public", &CacheDirectives::is_public},
         {"private", &CacheDirectives::is_private},
         {"no-cache", &CacheDirectives::no_cache},
         {"no-store", &CacheDirectives::no_store},
         {"no-transform", &CacheDirectives::no_transform},
         {"must-revalidate", &CacheDirectives::must_revalidate},
         {"proxy-revalidate", &CacheDirectives::must_revalidate},
         {"must-understand", &CacheDirectives::must_understand},
         {"only-if-cached", &CacheDirectives::only_if_cached}});

constexpr auto time_directives =
    std::to_array<std::pair<std::string_view, std::optional<Duration> CacheDirectives::*>>(
        {{"max-age", &CacheDirectives::max_age},
         {"s-maxage", &CacheDirectives::shared_max_age},
         {"max-stale", &CacheDirectives::max_stale},
         {"min-fresh", &CacheDirectives::min_fresh},
         {"stale-while-revalidate", &CacheDirectives::stale_while_revalidate},
         {"stale-if-error", &CacheDirectives::stale_if_error}});

std::string_view remove_quotes(std::string_view text) {
  const bool is_quoted = text.size() >= 2 && text.starts_with('"') && text.ends_with('"');
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

}  // namespace

std::optional<Duration> parse_delta_seconds(std::string_view text) {
  if (text.empty() || text.find_first_not_of("0123456789") != text.npos) return std::nullopt;
  const auto seconds = util::parse_number<std::int64_t>(text).value_or(INT64_MAX);
  return std::min(std::chrono::seconds(seconds), max_delta_seconds);
}

std::string_view take_directive(std::string_view& list) {
  const auto is_separator = [](char c) { return c == ',' || c == ';' || c == ' ' || c == '\t'; };
  std::size_t end = 0;
  for (bool is_quoted = false; end < list.size() && (is_quoted || !is_separator(list[end]));
       ++end) {
    is_quoted ^= list[end] == '"';
    if (is_quoted && list[end] == '\\') ++end;
  }
  const std::string_view directive = list.substr(0, end);
  list.remove_prefix(std::min(end + 1, list.size()));
  return directive;
}

void CacheDirectives::add_directives(std::string_view list) {
  while (!list.empty()) {
    std::string_view argument = take_directive(list);
    const std::string_view name = util::take_until(argument, '=');
    for (const auto& [known_name, flag] : flag_directives)
      this->*flag |= util::equals_ignore_case(name, known_name);
    for (const auto& [known_name, field] : time_directives) {
      if (!util::equals_ignore_case(name, known_name)) continue;
      const bool is_unlimited = field == &CacheDirectives::max_stale && argument.empty();
      const Duration time = is_unlimited
                                ? max_delta_seconds
                                : parse_delta_seconds(remove_quotes(argument)).value_or(Duration());
      this->*field = std::min(time, (this->*field).value_or(time));
    }
  }
}

}  // namespace prws::http
