#include "prws/http/freshness.hpp"

#include <utility>

#include "prws/http/date.hpp"
#include "prws/http/media_types.hpp"

namespace prws::http {
namespace {

// Without an explicit lifetime, a response is fresh for a tenth of the time since its last change.
constexpr int heuristic_divisor = 10;
constexpr Duration max_heuristic_lifetime = 24h;

// The resource manager searches a request's headers once for each name.
constexpr std::ptrdiff_t max_vary_names = 16;

// RFC 9110 15.1
bool is_heuristically_cacheable(Status status) {
  return std::ranges::count(
             std::array{200U, 203U, 204U, 300U, 301U, 308U, 404U, 405U, 410U, 414U, 501U},
             to_code(status)) > 0;
}

// These describe a header of one request, not the resource.
bool depends_on_request(Status status) {
  return std::ranges::count(
             std::array{Status::switching_protocols, Status::partial_content, Status::not_modified,
                        Status::precondition_failed, Status::range_not_satisfiable,
                        Status::too_many_requests, Status::head_too_large},
             status) > 0;
}

Duration get_elapsed_time(std::time_t start, std::time_t end) {
  return std::clamp(std::chrono::seconds(end - start), 0s, max_delta_seconds);
}

// The response headers that caching depends on. An invalid or repeated Age or Expires makes the
// response stale.
struct CachingHeaders {
  explicit CachingHeaders(std::span<const Header> headers) {
    for (const Header& header : headers) add_header(header);
  }

  void add_header(const Header& header) {
    if (header.kind == HeaderKind::cache_control) {
      directives.add_directives(header.value);
    } else if (header.kind == HeaderKind::date) {
      date = header.value;
    } else if (header.kind == HeaderKind::expires) {
      expires = expires ? "" : header.value;
    } else if (header.kind == HeaderKind::vary) {
      add_vary_names(header.value);
    } else if (header.has_name("last-modified")) {
      last_modified = header.value;
    } else if (header.has_name("age")) {
      has_invalid_age |= age.has_value();
      age = parse_delta_seconds(header.value);
      has_invalid_age |= !age;
    }
    has_etag |= header.kind == HeaderKind::etag;
    sets_cookie |= header.kind == HeaderKind::set_cookie;
    is_event_stream |=
        header.kind == HeaderKind::content_type && is_event_stream_type(header.value);
  }

  void add_vary_names(std::string_view list) {
    while (!list.empty()) {
      const std::string_view name = util::trim_whitespace(util::take_until(list, ','));
      if (!name.empty()) vary.append(util::to_lowercase(name)).push_back(',');
    }
  }

  CacheDirectives directives;
  std::string_view date;
  std::optional<std::string_view> expires;
  std::string_view last_modified;
  std::optional<Duration> age;
  std::string vary;
  bool has_invalid_age = false;
  bool has_etag = false;
  bool sets_cookie = false;
  bool is_event_stream = false;
};

// Parsing a date costs as much as the rest of the head, and Date is nearly always the present time.
std::time_t get_response_date(const CachingHeaders& headers, std::time_t now) {
  const bool is_now = headers.date.empty() || get_date_text(now) == headers.date;
  return is_now ? now : parse_date(headers.date).value_or(now);
}

// Empty if the response has no explicit lifetime, and may not have a heuristic one.
std::optional<Duration> compute_lifetime(Status status, const CachingHeaders& headers,
                                         std::time_t date, bool allows_heuristics) {
  const CacheDirectives& directives = headers.directives;
  if (directives.shared_max_age) return directives.shared_max_age;
  if (directives.max_age) return directives.max_age;
  if (headers.expires) return get_elapsed_time(date, parse_date(*headers.expires).value_or(0));
  if (!directives.is_public && !is_heuristically_cacheable(status)) return std::nullopt;
  if (directives.no_cache) return Duration();
  const auto last_modified = allows_heuristics ? parse_date(headers.last_modified) : std::nullopt;
  if (!last_modified) return std::nullopt;
  return std::min(get_elapsed_time(*last_modified, date) / heuristic_divisor,
                  max_heuristic_lifetime);
}

Freshness compute_freshness(const CachingHeaders& headers, Duration lifetime, std::time_t date,
                            const ResponseTiming& timing) {
  const CacheDirectives& directives = headers.directives;
  Freshness freshness;
  freshness.response_time = timing.response_time;
  freshness.upstream_age = headers.age.value_or(Duration());
  freshness.initial_age =
      std::max(get_elapsed_time(date, timing.calendar_time),
               freshness.upstream_age + (timing.response_time - timing.request_time));
  if (directives.no_cache || headers.has_invalid_age) return freshness;
  freshness.lifetime = lifetime;
  if (directives.must_revalidate) return freshness;
  // s-maxage implies proxy-revalidate, but does not override the response's own permissions.
  freshness.allows_stale_on_request = !directives.shared_max_age;
  freshness.stale_while_revalidate = directives.stale_while_revalidate.value_or(Duration());
  freshness.stale_if_error = directives.stale_if_error.value_or(Duration());
  return freshness;
}

std::string_view find_prohibition(Status status, const CachingHeaders& headers) {
  if (headers.directives.no_store) return "Cache-Control: no-store";
  if (headers.directives.is_private) return "Cache-Control: private";
  if (headers.sets_cookie) return "Set-Cookie";
  if (headers.is_event_stream) return "Content-Type: text/event-stream";
  if (has_token(headers.vary, "*")) return "Vary: *";
  // The client's address is not part of any key.
  if (has_token(headers.vary, "x-forwarded-for")) return "Vary: X-Forwarded-For";
  if (has_token(headers.vary, "forwarded")) return "Vary: Forwarded";
  if (std::ranges::count(headers.vary, ',') > max_vary_names) return "over 16 names in Vary";
  if (depends_on_request(status)) return "a status that applies to one request";
  if (headers.directives.must_understand && get_status_line(status).empty())
    return "Cache-Control: must-understand, with an unknown status";
  return {};
}

// Only for headers whose syntax is known can two spellings be taken for one value.
void append_normalized_value(std::string& text, std::string_view name, std::string_view value) {
  const bool is_forwarded = name == "forwarded";
  if (!is_forwarded && name != "accept-language" && name != "accept-encoding") {
    text += value;
    return;
  }
  while (!value.empty()) {
    const std::size_t end = std::min(value.find_first_of(",;"), value.size());
    const std::string item = util::to_lowercase(util::trim_whitespace(value.substr(0, end)));
    // The client's address would give each client a variant of its own.
    const bool is_address = is_forwarded && item.starts_with("for=");
    text.append(is_address ? "for" : item).append(value.substr(end, 1));
    value.remove_prefix(std::min(end + 1, value.size()));
  }
}

}  // namespace

bool Freshness::is_usable_while_revalidating(const CacheDirectives& request, Instant now) const {
  return !request.no_cache && !request.max_age && !request.min_fresh &&
         get_age(now) < lifetime + stale_while_revalidate;
}

bool Freshness::is_usable_after_error(const CacheDirectives& request, Instant now) const {
  const Duration requested =
      allows_stale_on_request ? request.stale_if_error.value_or(Duration()) : Duration();
  const Duration window = std::max(stale_if_error, requested);
  return window > Duration() && get_age(now) < lifetime + window;
}

Cacheability evaluate_cacheability(Status status, std::span<const Header> headers,
                                   const RequestTraits& request, const ResponseTiming& timing) {
  CachingHeaders caching(headers);
  const std::string_view prohibition = find_prohibition(status, caching);
  const std::time_t date = get_response_date(caching, timing.calendar_time);
  const std::optional<Duration> lifetime =
      prohibition.empty() ? compute_lifetime(status, caching, date, request.allows_heuristics)
                          : std::nullopt;
  Cacheability result{compute_freshness(caching, lifetime.value_or(Duration()), date, timing),
                      caching.directives.is_public || caching.directives.shared_max_age,
                      prohibition, std::move(caching.vary)};
  if (!result.is_storable()) return result;

  const Freshness& freshness = result.freshness;
  const bool can_be_reused = freshness.is_ever_fresh() || caching.has_etag ||
                             !caching.last_modified.empty() ||
                             freshness.stale_while_revalidate + freshness.stale_if_error > 0s;
  if (!lifetime || !can_be_reused) {
    result.refusal = caching.directives.no_cache
                         ? "Cache-Control: no-cache, with no ETag or Last-Modified"
                         : "no lifetime in Cache-Control or Expires";
  } else if (request.has_credentials && !result.is_public) {
    result.refusal = "no Cache-Control: public or s-maxage";
  }
  return result;
}

// A value contains no line break, so the result is unambiguous.
void append_variant(std::string& text, std::string_view vary, std::string_view request_lines) {
  while (!vary.empty()) {
    const std::string_view selected_name = util::take_until(vary, ',');
    const std::string_view line_separator = selected_name == "cookie" ? "; " : ", ";
    bool is_present = false;
    text.push_back('\n');
    for_each_header(request_lines, [&](std::string_view name, std::string_view value) {
      if (!util::equals_ignore_case(name, selected_name)) return;
      append_normalized_value(text, selected_name,
                              std::exchange(is_present, true) ? line_separator : ":");
      append_normalized_value(text, selected_name, value);
    });
  }
}

}  // namespace prws::http
