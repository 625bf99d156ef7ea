#pragma once

#include <array>
#include <cstdint>
#include <ctime>
#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>

namespace prws::acme {

enum class ErrorReason : std::uint8_t {
  storage,     // a file in state_directory cannot be read or written
  connection,  // no HTTP response from the CA
  validation,  // the CA did not get the response to its challenge
  rate_limit,
  rejected,  // any other error response
  protocol,  // a response that cannot be used
  internal
};

// In the order of ErrorReason. They are metric labels, and are stored in state_directory.
inline constexpr auto error_reason_names = std::to_array<std::string_view>(
    {"storage", "connection", "validation", "rate_limit", "rejected", "protocol", "internal"});

constexpr std::string_view get_name(ErrorReason reason) {
  return error_reason_names[static_cast<std::size_t>(reason)];
}

class Error : public std::runtime_error {
 public:
  Error(ErrorReason error_reason, const std::string& message, std::time_t retry_after = 0)
      : std::runtime_error(message), reason(error_reason), retry_time(retry_after) {}

  ErrorReason reason;
  std::time_t retry_time;  // from the CA's Retry-After, or 0
};

// The server is stopping. Not a std::runtime_error, so that no handler records it as a failure.
class Cancelled : public std::exception {};

}  // namespace prws::acme
