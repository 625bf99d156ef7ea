#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "prws/util/relaxed_counter.hpp"

// Counts responses by site and status code. Each thread has its own hash table, with linear
// probing.
//
// Only the table's thread fills an empty slot, writes a count or rebuilds the table. It stores a
// slot's key last, with release order, so a reader that sees the key sees the site's id. Other
// threads hold the table's mutex, which excludes a rebuild, and write only to replace a key with
// `removed_key`. An increment that races with that is lost, as the rest of the count is.
namespace prws::telemetry {

// The site id of a request that was rejected before routing.
constexpr std::uint64_t no_site_id = 0;

struct ResponseSlot {
  static constexpr std::uint64_t empty_key = 0;
  static constexpr std::uint64_t removed_key = UINT64_MAX;

  std::atomic<std::uint64_t> key = empty_key;  // site_id ^ code; a site's id is a hash already
  std::uint64_t site_id = no_site_id;
  util::RelaxedCounter count;
};

// The slots of one table. Their number is a power of two, and at least one is empty.
struct ResponseSlots {
  // Returns the slot that has `key`, or else the empty slot in which to insert it.
  ResponseSlot& probe_key(std::uint64_t key) const {
    for (std::uint64_t index = key;; ++index) {
      ResponseSlot& slot = data[index & index_mask];
      const std::uint64_t slot_key = slot.key.load(std::memory_order_relaxed);
      if (slot_key == key || slot_key == ResponseSlot::empty_key) return slot;
    }
  }

  ResponseSlot* data;
  std::uint64_t index_mask;
};

inline constinit ResponseSlot initial_response_slot;  // stays empty
inline constinit thread_local ResponseSlots thread_response_slots{&initial_response_slot, 0};

// The fast path. Returns false, having counted nothing, unless the counter exists and had no
// collision. The caller must then call `count_response`.
inline bool try_count_response(std::uint64_t site_id, unsigned status_code) {
  const std::uint64_t key = site_id ^ status_code;
  ResponseSlot& slot = thread_response_slots.data[key & thread_response_slots.index_mask];
  if (slot.key.load(std::memory_order_relaxed) != key) [[unlikely]]
    return false;
  slot.count.add();
  return true;
}

// It allocates and locks only to rebuild the table: on a thread's first call, when `site_count`
// has outgrown the table, and when the table is three-quarters full.
void count_response(std::uint64_t site_id, unsigned status_code, std::size_t site_count);

// Deletes the counters of every site whose id satisfies `is_removed`.
void remove_response_counts(const std::function<bool(std::uint64_t)>& is_removed);

// The key is a site's id and a status code. The code is one that IANA has registered, or else the
// first digit of any other.
using ResponseCounts = std::map<std::pair<std::uint64_t, unsigned>, std::uint64_t>;
ResponseCounts sum_response_counts();

// "404" for 404, and "4xx" for 4.
std::string format_status_code(unsigned code);

}  // namespace prws::telemetry
