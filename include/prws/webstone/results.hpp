#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "prws/os/clock.hpp"

namespace prws::webstone {

// The kinds of request failure.
enum class Failure : std::uint8_t { connect, reset, timeout, status, length };
inline constexpr auto failure_names =
    std::to_array<std::string_view>({"connect", "reset", "timeout", "status", "length"});

// The load of one step: a number of closed-loop clients, or an open-loop request rate.
struct Load {
  unsigned clients = 0;
  double rate = 0;
};

// Statistics of the requests that finished during one step.
struct RequestStats {
  void add(const RequestStats& other);

  std::vector<Duration> response_times;  // of successful requests
  std::uint64_t bytes = 0;               // of successful responses, including headers
  std::uint64_t started_count = 0;
  std::uint64_t stalled_count = 0;  // in progress for more than half the step
  std::array<std::uint64_t, failure_names.size()> failures{};
  std::string first_failure;
};

struct Result {
  Load load;
  Duration time{};
  RequestStats stats;
  std::size_t idle_count = 0;  // idle and unfinished connections that were open at the end
};

std::string format_table_header(const Load& load);
std::string format_table_row(Result& result);
std::string format_json_row(Result& result);

std::string format_failures(const RequestStats& stats);

// Returns the problems in a step that its numbers do not show.
std::vector<std::string> list_warnings(const Result& result, std::size_t expected_idle_count);

}  // namespace prws::webstone
