#pragma once

#include <ctime>
#include <span>
#include <string>

#include "prws/http/cache_directives.hpp"
#include "prws/http/header_lines.hpp"
#include "prws/http/status.hpp"

// RFC 9111 for a shared cache: which responses it may store, and for how long it may use them.
namespace prws::http {

// When a response was requested and received.
struct ResponseTiming {
  Instant request_time;
  Instant response_time;
  std::time_t calendar_time = 0;  // at `response_time`
};

struct Freshness {
  Duration get_age(Instant now) const { return initial_age + get_resident_time(now); }

  // True if `request` accepts the response without revalidation.
  bool is_usable(const CacheDirectives& request, Instant now) const {
    return accepts_age(request, get_age(now));
  }

  // The same, for a request that has waited for this response since `arrival`. The upstream's delay
  // does not count, because a request of its own would have had one too.
  bool is_usable_by_waiter(const CacheDirectives& request, Instant arrival) const {
    return accepts_age(request, upstream_age + get_resident_time(arrival));
  }

  bool is_usable_while_revalidating(const CacheDirectives& request, Instant now) const;
  bool is_usable_after_error(const CacheDirectives& request, Instant now) const;

  // False if every use needs a revalidation of its own.
  bool is_ever_fresh() const { return upstream_age < lifetime; }

  Instant response_time;
  Duration initial_age{};
  Duration lifetime{};
  Duration upstream_age{};  // from the Age header
  Duration stale_while_revalidate{};
  Duration stale_if_error{};
  bool allows_stale_on_request = false;

 private:
  Duration get_resident_time(Instant now) const {
    return std::max(now - response_time, Duration());
  }
  bool accepts_age(const CacheDirectives& request, Duration age) const {
    const Duration max_stale =
        allows_stale_on_request ? request.max_stale.value_or(Duration()) : Duration();
    return !request.no_cache && age < request.max_age.value_or(Duration::max()) &&
           age + request.min_fresh.value_or(Duration()) < lifetime + max_stale;
  }
};

struct Cacheability {
  bool is_storable() const { return refusal.empty(); }

  Freshness freshness;
  bool is_public = false;    // a request with Authorization or Cookie may get it
  std::string_view refusal;  // a literal that names the header or status that forbids storing it
  std::string vary;          // the names in Vary, in lower case, each followed by a comma
};

struct RequestTraits {
  bool has_credentials = false;   // Authorization or Cookie
  bool allows_heuristics = true;  // a lifetime may be derived from Last-Modified
};

// For the final response to a GET.
Cacheability evaluate_cacheability(Status status, std::span<const Header> headers,
                                   const RequestTraits& request, const ResponseTiming& timing);

// Appends the values that the header lines of a request have for the names in `vary`. Two requests
// select the same variant if the results are equal.
void append_variant(std::string& text, std::string_view vary, std::string_view request_lines);

// The statuses for which stale-if-error applies.
constexpr bool is_upstream_error(Status status) {
  return status == Status::internal_error ||
         (status >= Status::bad_gateway && status <= Status::gateway_timeout);
}

}  // namespace prws::http
