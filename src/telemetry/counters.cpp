#include "prws/telemetry/counters.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "prws/telemetry/per_thread.hpp"

namespace prws::telemetry {
namespace {

PerThread<Counts<util::RelaxedCounter>>& get_all_thread_counts() {
  // Never destroyed, because a blocked thread can outlive main.
  static auto* const counts = new PerThread<Counts<util::RelaxedCounter>>;
  return *counts;
}

template <std::size_t size>
void add_to(std::array<std::uint64_t, size>& sums,
            const std::array<util::RelaxedCounter, size>& thread_values) {
  for (std::size_t i = 0; i < size; ++i) sums[i] += thread_values[i].get();
}

}  // namespace

[[gnu::noinline]] Counts<util::RelaxedCounter>& acquire_thread_counts() {
  return get_all_thread_counts().get_local();
}

std::size_t get_bucket_index(Duration latency) {
  const auto micros = static_cast<std::uint64_t>(std::max(latency, Duration()) / 1us);
  const std::size_t shift = std::max<std::size_t>(std::bit_width(micros), 3) - 3;
  return std::min(4 * shift + (micros >> shift), latency_buckets - 1);
}

Duration get_bucket_limit(std::size_t bucket) {
  const std::size_t shift = std::max<std::size_t>(bucket / 4, 1) - 1;
  return ((bucket - 4 * shift + 1) << shift) * 1us;
}

void record_latency(Duration latency) {
  Counts<util::RelaxedCounter>& counts = get_thread_counts();
  counts.latencies[get_bucket_index(latency)].add();
  counts.latency_ns.add(latency / 1ns);
}

Totals sum_counters() {
  Totals sums;
  get_all_thread_counts().for_each([&](const Counts<util::RelaxedCounter>& counts) {
    add_to(sums.events, counts.events);
    add_to(sums.closes, counts.closes);
    add_to(sums.upstream_failures, counts.upstream_failures);
    add_to(sums.latencies, counts.latencies);
    sums.latency_ns += counts.latency_ns.get();
  });
  return sums;
}

Duration compute_percentile(const std::array<std::uint64_t, latency_buckets>& latencies,
                            double fraction) {
  const auto total_count = static_cast<double>(std::reduce(latencies.begin(), latencies.end()));
  double cumulative_count = 0;
  for (std::size_t bucket = 0; bucket < latencies.size() && total_count > 0; ++bucket) {
    cumulative_count += static_cast<double>(latencies[bucket]);
    if (cumulative_count >= total_count * fraction) return get_bucket_limit(bucket);
  }
  return {};
}

}  // namespace prws::telemetry
