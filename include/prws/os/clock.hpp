#pragma once

#include <chrono>
#include <ctime>

namespace prws {

using namespace std::chrono_literals;

// Deadlines use the monotonic clock, so a change of the system time does not affect them.
using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Duration = Clock::duration;

constexpr double to_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

namespace os {

// The wall-clock time, accurate to one scheduler tick.
inline std::time_t get_calendar_time() { return std::time(nullptr); }

}  // namespace os
}  // namespace prws
