#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "prws/os/clock.hpp"

namespace prws::telemetry {

using CalendarTime = std::chrono::system_clock::time_point;

// This process's resource usage. A value is empty if /proc is unreadable, or if a limit is
// infinite.
struct ProcessStats {
  CalendarTime start_time;
  Duration cpu_time{};  // user and system
  std::optional<std::uint64_t> resident_bytes;
  std::optional<std::uint64_t> virtual_bytes;
  std::optional<std::uint64_t> max_virtual_bytes;
  std::optional<std::uint64_t> thread_count;
  std::optional<std::uint64_t> descriptor_count;
  std::optional<std::uint64_t> max_descriptor_count;
};

ProcessStats read_process_stats();

// The start of the process counts as a successful reload.
struct ReloadStatus {
  bool is_successful = true;
  CalendarTime attempt_time;
  CalendarTime success_time;
};

// Both are thread-safe.
void record_reload(bool is_successful);
ReloadStatus get_reload_status();

}  // namespace prws::telemetry
