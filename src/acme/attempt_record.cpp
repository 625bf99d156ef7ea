#include "prws/acme/attempt_record.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "prws/acme/encoding.hpp"
#include "prws/acme/schedule.hpp"

namespace prws::acme {
namespace {

constexpr std::size_t max_error_size = 1024;
constexpr unsigned max_attempt_count = 1'000'000;
constexpr std::time_t max_clock_skew_seconds = 3600;  // between nodes

}  // namespace

AttemptRecord add_failure(AttemptRecord record, const Error& error, std::time_t now) {
  record.attempt_count = std::min(record.attempt_count + 1, max_attempt_count);
  record.next_attempt =
      std::max(now + compute_backoff_seconds(record.attempt_count), error.retry_time);
  record.last_error = std::string_view(error.what()).substr(0, max_error_size);
  record.error_reason = error.reason;
  return record;
}

std::string format_attempt_record(const AttemptRecord& record) {
  const Json object{{"serial_number", record.serial_number},
                    {"attempt_count", record.attempt_count},
                    {"next_attempt", format_timestamp(record.next_attempt)},
                    {"last_error", record.last_error},
                    {"error_reason", get_name(record.error_reason)}};
  return object.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::optional<AttemptRecord> parse_attempt_record(std::string_view text, std::time_t now) {
  const Json object = parse_json_object(text);
  const Json& attempt_count = find_member(object, "attempt_count");
  const auto next_attempt = parse_timestamp(find_string(object, "next_attempt"));
  const auto* reason = std::ranges::find(error_reason_names, find_string(object, "error_reason"));
  if (!attempt_count.is_number_unsigned() ||
      attempt_count.get<std::uint64_t>() > max_attempt_count || !next_attempt ||
      reason == error_reason_names.end()) {
    return std::nullopt;
  }
  const bool is_plausible = *next_attempt <= now + max_retry_delay_seconds + max_clock_skew_seconds;
  return AttemptRecord{find_string(object, "serial_number"), attempt_count.get<unsigned>(),
                       is_plausible ? *next_attempt : 0, find_string(object, "last_error"),
                       static_cast<ErrorReason>(reason - error_reason_names.begin())};
}

}  // namespace prws::acme
