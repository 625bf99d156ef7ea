#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <string_view>

#include "prws/acme/error.hpp"

namespace prws::acme {

// The attempts to obtain or replace one host's certificate. It is stored, so that the backoff
// survives a restart and applies to every node.
struct AttemptRecord {
  std::string serial_number;   // of the certificate to replace; empty if there is none
  unsigned attempt_count = 0;  // those that failed or did not finish
  std::time_t next_attempt = 0;
  std::string last_error = {};
  ErrorReason error_reason = ErrorReason::internal;

  bool operator==(const AttemptRecord&) const = default;
};

// Returns `record` after one more attempt, which has failed with `error` at `now`.
AttemptRecord add_failure(AttemptRecord record, const Error& error, std::time_t now);

std::string format_attempt_record(const AttemptRecord& record);

// Returns nullopt if `text` is invalid. A `next_attempt` that no backoff from `now` can give, as
// after a change of the clock, is replaced by 0.
std::optional<AttemptRecord> parse_attempt_record(std::string_view text, std::time_t now);

}  // namespace prws::acme
