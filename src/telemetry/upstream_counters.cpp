#include "prws/telemetry/upstream_counters.hpp"

#include <algorithm>
#include <bit>
#include <mutex>
#include <unordered_map>

namespace prws::telemetry {
namespace {

struct UpstreamRegistry {
  std::mutex mutex;
  std::unordered_map<std::string, std::weak_ptr<UpstreamCounters>> counters_by_address;
  std::size_t size_after_cleanup = 0;
};

}  // namespace

std::shared_ptr<UpstreamCounters> UpstreamCounters::acquire_instance(const std::string& address) {
  // Never destroyed, because a blocked thread can outlive main.
  static auto* const registry = new UpstreamRegistry;
  const std::lock_guard lock(registry->mutex);
  auto& entries = registry->counters_by_address;
  // DNS can return new addresses indefinitely. Cleaning up at each doubling takes amortised O(1).
  if (entries.size() > 2 * registry->size_after_cleanup) {
    std::erase_if(entries, [](const auto& entry) { return entry.second.expired(); });
    registry->size_after_cleanup = entries.size();
  }
  std::weak_ptr<UpstreamCounters>& entry = entries[address];
  std::shared_ptr<UpstreamCounters> instance = entry.lock();
  if (!instance) entry = instance = std::make_shared<UpstreamCounters>();
  return instance;
}

void UpstreamCounters::record_response(unsigned status_code, Duration latency) {
  latency = std::max(latency, Duration());
  const auto multiple = static_cast<std::uint64_t>(latency / get_latency_limit(0));
  ++latency_counts[std::min<std::size_t>(std::bit_width(multiple), latency_limit_count)];
  total_latency_us += static_cast<std::uint64_t>(latency / 1us);
  ++response_counts[std::clamp(status_code / 100, 1U, 5U) - 1];
}

}  // namespace prws::telemetry
