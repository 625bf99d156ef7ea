#include "prws/telemetry/response_counts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "prws/telemetry/per_thread.hpp"

namespace prws::telemetry {
namespace {

// IANA's status code registry, as inclusive ranges.
constexpr auto registered_code_ranges = std::to_array<std::pair<unsigned, unsigned>>({{100, 103},
                                                                                      {200, 208},
                                                                                      {226, 226},
                                                                                      {300, 305},
                                                                                      {307, 308},
                                                                                      {400, 418},
                                                                                      {421, 426},
                                                                                      {428, 429},
                                                                                      {431, 431},
                                                                                      {451, 451},
                                                                                      {500, 508},
                                                                                      {510, 511}});

unsigned normalize_status_code(unsigned code) {
  const bool is_registered = std::ranges::any_of(registered_code_ranges, [&](const auto& range) {
    return code >= range.first && code <= range.second;
  });
  return is_registered ? code : std::clamp(code / 100, 1U, 5U);
}

class ResponseTable {
 public:
  // For the table's thread.
  void add_response(std::uint64_t site_id, unsigned code, std::size_t site_count) {
    const std::size_t min_slot_count = std::max<std::size_t>(3 * site_count, 64);
    if (slots_.size() < min_slot_count || 4 * used_count_ >= 3 * slots_.size()) {
      try {
        rebuild_slots(min_slot_count);
      } catch (const std::bad_alloc&) {
        return;  // a lost count must not fail the request
      }
    }
    thread_response_slots = get_slots();
    add_count(site_id ^ code, site_id, 1);
  }

  // For any thread. Calls `visit(slot, key)` for each counter.
  void for_each_counter(auto visit) {
    const std::lock_guard lock(mutex_);
    visit_counters(slots_, visit);
  }

 private:
  static void visit_counters(std::vector<ResponseSlot>& slots, auto visit) {
    for (ResponseSlot& slot : slots) {
      const std::uint64_t key = slot.key.load(std::memory_order_acquire);
      if (key != ResponseSlot::empty_key && key != ResponseSlot::removed_key) visit(slot, key);
    }
  }

  ResponseSlots get_slots() { return {slots_.data(), slots_.size() - 1}; }

  void add_count(std::uint64_t key, std::uint64_t site_id, std::uint64_t amount) {
    ResponseSlot& slot = get_slots().probe_key(key);
    slot.count.add(amount);
    if (slot.key.load(std::memory_order_relaxed) != ResponseSlot::empty_key) return;
    slot.site_id = site_id;
    slot.key.store(key, std::memory_order_release);
    ++used_count_;
  }

  // Drops the removed counters, and leaves the table at most half full.
  void rebuild_slots(std::size_t min_slot_count) {
    const std::lock_guard lock(mutex_);
    std::size_t counter_count = 0;
    visit_counters(slots_, [&](const ResponseSlot&, std::uint64_t) { ++counter_count; });
    const std::size_t slot_count = std::bit_ceil(std::max(2 * counter_count, min_slot_count));
    auto previous_slots = std::exchange(slots_, std::vector<ResponseSlot>(slot_count));
    used_count_ = 0;
    visit_counters(previous_slots, [&](const ResponseSlot& slot, std::uint64_t key) {
      add_count(key, slot.site_id, slot.count.get());
    });
  }

  std::mutex mutex_;
  std::vector<ResponseSlot> slots_;
  std::size_t used_count_ = 0;  // including the removed slots
};

PerThread<ResponseTable>& get_response_tables() {
  // Never destroyed, because a blocked thread can outlive main.
  static auto* const tables = new PerThread<ResponseTable>;
  return *tables;
}

void for_each_response_counter(auto visit) {
  get_response_tables().for_each([&](ResponseTable& table) { table.for_each_counter(visit); });
}

}  // namespace

[[gnu::noinline]] void count_response(std::uint64_t site_id, unsigned status_code,
                                      std::size_t site_count) {
  ResponseSlot& slot = thread_response_slots.probe_key(site_id ^ status_code);
  if (slot.key.load(std::memory_order_relaxed) != ResponseSlot::empty_key) return slot.count.add();
  get_response_tables().get_local().add_response(site_id, normalize_status_code(status_code),
                                                 site_count);
}

void remove_response_counts(const std::function<bool(std::uint64_t)>& is_removed) {
  for_each_response_counter([&](ResponseSlot& slot, std::uint64_t /*key*/) {
    if (is_removed(slot.site_id)) slot.key = ResponseSlot::removed_key;
  });
}

ResponseCounts sum_response_counts() {
  ResponseCounts sums;
  for_each_response_counter([&](const ResponseSlot& slot, std::uint64_t key) {
    sums[{slot.site_id, static_cast<unsigned>(key ^ slot.site_id)}] += slot.count.get();
  });
  return sums;
}

std::string format_status_code(unsigned code) {
  return fmt::format("{}{}", code, code < 10 ? "xx" : "");
}

}  // namespace prws::telemetry
