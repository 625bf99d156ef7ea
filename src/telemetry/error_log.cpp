#include "prws/telemetry/error_log.hpp"

#include <fmt/chrono.h>
#include <unistd.h>

#include <array>
#include <mutex>

#include "prws/os/descriptor.hpp"
#include "prws/telemetry/log_file.hpp"

namespace prws::telemetry {
namespace {

constexpr auto level_names = std::to_array<std::string_view>({"info", "warning", "error"});

struct ErrorLog {
  std::mutex mutex;
  std::shared_ptr<LogFile> file;  // stderr if it is null
  Level min_level = Level::info;
};

ErrorLog& get_error_log() {
  static auto* const instance = new ErrorLog;  // a blocked thread can outlive main
  return *instance;
}

}  // namespace

// The previous file is destroyed without the mutex, because its thread may log.
void set_error_log(std::shared_ptr<LogFile> file, Level min_level) {
  ErrorLog& error_log = get_error_log();
  const std::lock_guard lock(error_log.mutex);
  error_log.min_level = min_level;
  error_log.file.swap(file);
}

void log(Level level, std::string_view message) {
  const auto now = std::chrono::system_clock::now();
  const std::string line = fmt::format(
      "{:%Y-%m-%dT%H:%M:%S}.{:03}Z {}: {}\n",
      fmt::gmtime(std::chrono::system_clock::to_time_t(now)), now.time_since_epoch() / 1ms % 1000,
      level_names[static_cast<std::size_t>(level)], escape_control_characters(message));
  ErrorLog& error_log = get_error_log();
  const std::lock_guard lock(error_log.mutex);
  if (level < error_log.min_level) return;
  if (error_log.file) return error_log.file->append_in_order(line);
  os::write_all(STDERR_FILENO, line);
}

// A race between threads may allow an extra message, which is harmless.
bool LogRateLimiter::try_acquire() {
  if (const Instant now = Clock::now(); now >= window_end_.load()) {
    window_end_ = now + 10s;
    logged_count_ = 0;
  }
  if (logged_count_++ < burst_) return true;
  ++suppressed_count_;
  return false;
}

void LogRateLimiter::log_warning(const std::string& message) {
  const unsigned suppressed_count = suppressed_count_.exchange(0);
  log(Level::warning, suppressed_count == 0 ? message
                                            : fmt::format("{} ({} similar messages suppressed)",
                                                          message, suppressed_count));
}

std::string escape_control_characters(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < ' ' || byte == 0x7f) {
      result += fmt::format("\\x{:02X}", byte);
    } else {
      result += c;
    }
  }
  return result;
}

}  // namespace prws::telemetry
