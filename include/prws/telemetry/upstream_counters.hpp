#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "prws/os/clock.hpp"

namespace prws::telemetry {

// The counters of one upstream address. Every group that has the address shares them, so they do
// not decrease when a reload removes one of those groups. Each counter is an independent atomic
// that orders no other memory, so any thread may access it.
struct UpstreamCounters {
  using Count = std::atomic<std::uint64_t>;

  // The limits double from 1.024 ms to 67 s. One further bucket has no limit.
  static constexpr std::size_t latency_limit_count = 17;
  static constexpr Duration get_latency_limit(std::size_t bucket) { return 1024us * (1 << bucket); }

  // Returns the same object for `address` for as long as any caller holds it. Thread-safe.
  static std::shared_ptr<UpstreamCounters> acquire_instance(const std::string& address);

  void record_response(unsigned status_code, Duration latency);

  Count attempt_count = 0;
  Count failure_count = 0;
  std::array<Count, 5> response_counts{};  // by status class, from 1xx to 5xx
  std::array<Count, latency_limit_count + 1> latency_counts{};
  Count total_latency_us = 0;
};

}  // namespace prws::telemetry
