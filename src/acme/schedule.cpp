#include "prws/acme/schedule.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "prws/acme/encoding.hpp"
#include "prws/http/date.hpp"
#include "prws/util/number.hpp"

namespace prws::acme {

std::optional<TimeRange> parse_renewal_window(std::string_view body) {
  const Json response = parse_json_object(body);
  const Json& window = find_member(response, "suggestedWindow");
  const auto start = parse_timestamp(find_string(window, "start"));
  const auto end = parse_timestamp(find_string(window, "end"));
  if (!start || !end || *end <= *start) return std::nullopt;
  return TimeRange{*start, *end};
}

std::time_t select_renewal_time(TimeRange validity, std::optional<TimeRange> window,
                                std::string_view serial_number) {
  const std::time_t lifetime = validity.end - validity.start;
  if (!window) return validity.end - lifetime / 3;
  std::time_t hash = 0;
  for (const char byte : compute_sha256(serial_number).substr(0, 7))
    hash = hash << 8 | static_cast<unsigned char>(byte);
  return std::min(window->start + hash % (window->end - window->start),
                  validity.end - lifetime / 10);
}

std::time_t compute_backoff_seconds(unsigned failure_count) {
  constexpr std::time_t min_seconds = 60;
  constexpr std::time_t max_seconds = 6 * 3600;
  if (failure_count == 0) return 0;
  return std::min(min_seconds << std::min(failure_count - 1, 16U), max_seconds);
}

std::time_t parse_retry_after(std::string_view value, std::time_t now) {
  const auto seconds = util::parse_number<unsigned>(value);
  const auto time = seconds ? now + *seconds : http::parse_date(value);
  return time ? std::clamp(*time, now, now + max_retry_delay_seconds) : 0;
}

}  // namespace prws::acme
