#pragma once

#include <ctime>
#include <optional>
#include <string_view>

// When to renew and when to retry. No function here reads the clock.
namespace prws::acme {

// The longest Retry-After that is respected.
constexpr std::time_t max_retry_delay_seconds = 24 * 3600;

struct TimeRange {
  std::time_t start = 0;
  std::time_t end = 0;

  bool operator==(const TimeRange&) const = default;
};

// Returns the suggested window of an RFC 9773 response body, or nullopt if it is invalid.
std::optional<TimeRange> parse_renewal_window(std::string_view body);

// With a window, returns a time in it that depends only on `serial_number`, so that all nodes
// select the same one, and that leaves at least a tenth of the lifetime. Without one, returns the
// time at which a third of the lifetime is left.
std::time_t select_renewal_time(TimeRange validity, std::optional<TimeRange> window,
                                std::string_view serial_number);

// 0 for no failure, and then from 1 minute, doubling up to 6 hours.
std::time_t compute_backoff_seconds(unsigned failure_count);

// Returns the time that a Retry-After value names, within `max_retry_delay_seconds` of `now`. For
// an empty or invalid value, returns 0.
std::time_t parse_retry_after(std::string_view value, std::time_t now);

}  // namespace prws::acme
