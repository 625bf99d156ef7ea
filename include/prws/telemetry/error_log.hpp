#pragma once

#include <fmt/format.h>

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "prws/os/clock.hpp"

// The error log. Each message is one line.
namespace prws::telemetry {

class LogFile;

enum class Level { info, warning, error };

// Before the first call, and if `file` is null, messages are written directly to standard error.
void set_error_log(std::shared_ptr<LogFile> file, Level min_level = Level::info);

void log(Level level, std::string_view message);

template <class... Arguments>
void log(Level level, fmt::format_string<Arguments...> format, Arguments&&... arguments)
  requires(sizeof...(Arguments) > 0)
{
  log(level, fmt::format(format, std::forward<Arguments>(arguments)...));
}

// Limits a message that clients or failures can repeat to `burst` occurrences in ten seconds.
class LogRateLimiter {
 public:
  constexpr explicit LogRateLimiter(unsigned burst = 10) : burst_(burst) {}

  bool try_acquire();
  void log_warning(const std::string& message);

 private:
  const unsigned burst_;
  std::atomic<Instant> window_end_{};
  std::atomic<unsigned> logged_count_ = 0;
  std::atomic<unsigned> suppressed_count_ = 0;
};

template <class... Arguments>
void log_rate_limited(LogRateLimiter& log_limiter, fmt::format_string<Arguments...> format,
                      Arguments&&... arguments) {
  if (log_limiter.try_acquire())
    log_limiter.log_warning(fmt::format(format, std::forward<Arguments>(arguments)...));
}

// Replaces control characters with \xNN, so that untrusted text cannot forge a log line or inject
// terminal escape sequences.
std::string escape_control_characters(std::string_view text);

}  // namespace prws::telemetry
