#pragma once

#include <array>
#include <boost/intrusive/list.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <memory>
#include <vector>

#include "prws/cache/entry.hpp"
#include "prws/os/prefetch.hpp"
#include "prws/telemetry/counters.hpp"

namespace prws::cache {

struct CacheUsage {
  std::uint64_t bytes = 0;
  std::uint64_t entries = 0;
  std::uint64_t descriptors = 0;

  bool operator==(const CacheUsage&) const = default;
};

// Owns the entries, indexes them, and evicts them. Eviction is S3-FIFO: a new entry starts in the
// small queue, and moves to the main queue only if it is used again or returns soon after its
// eviction. So a scan cannot evict the hot set, and a hit moves nothing. Accepted and rejected
// passwords each have a queue and a limit of their own, so they evict nothing else.
class Table {
 public:
  explicit Table(telemetry::Counter eviction_counter) : eviction_counter_(eviction_counter) {}
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  ~Table() { clear(); }

  // Frees every entry, pinned or not, so it is only for a destructor.
  void clear();

  Entry* find(const files::CacheKey& key) const {
    const auto found = index_.find(key);
    return found != index_.end() ? *found : nullptr;
  }

  // What an entry is charged while it is loading.
  static std::uint64_t estimate_overhead(const files::CacheKey& key);

  // A loading entry can be found, but is not evicted until it is admitted.
  void add(std::unique_ptr<Entry> owner);
  void admit(Entry& entry, bool is_hot);
  void update_usage(Entry& entry);
  void retire(Entry& entry);
  void unpin(Entry& entry, std::uint32_t count = 1);

  void evict_entries(const CacheUsage& limits);
  void evict_passwords(const CacheUsage& limits);

  // Evicts towards `max_bytes`, but only large snapshots and entries that were never used again.
  void evict_cold_entries(std::uint64_t max_bytes);

  void retire_if(auto is_stale) {
    for (const State state : {State::small_queue, State::main_queue, State::accepted_password,
                              State::rejected_password}) {
      retire_matching(get_queue(state), is_stale);
    }
  }
  void for_each_entry(auto visit) {
    for (const State state : {State::small_queue, State::main_queue}) {
      for (Entry& entry : get_queue(state)) visit(entry);
    }
  }
  void retire_descriptor_holders_if(auto is_stale) {
    retire_matching(descriptor_holders_, is_stale);
  }

  // Freed entries that hold descriptors, which may block when they are closed.
  std::vector<std::unique_ptr<Entry>> take_closable() { return std::move(closable_); }
  bool has_closable() const { return !closable_.empty(); }

  // Retired entries count until their last pin is released.
  const CacheUsage& get_usage() const { return usage_; }
  std::uint64_t get_overhead_bytes() const { return overhead_bytes_; }
  // The members that a hit reads come first in an entry.
  void prefetch_entry(const files::CacheKey& key) const {
    const auto found = index_.find(HashOnly{key.hash});
    if (found != index_.end()) os::prefetch_memory(*found, 384);
  }

  std::uint64_t get_total_freed_bytes() const { return total_freed_bytes_; }
  bool has_retired() const { return !queues_.back().empty(); }

 private:
  using State = Entry::State;

  // Matches the first entry that the index cannot distinguish from `hash`, without reading it.
  struct HashOnly {
    std::uint64_t hash;
  };

  struct KeyTraits {
    using is_transparent = void;
    using is_avalanching = void;
    static const files::CacheKey& get_key(const files::CacheKey& key) { return key; }
    static const files::CacheKey& get_key(const Entry* entry) { return entry->key; }
    std::size_t operator()(const auto& value) const { return get_key(value).hash; }
    bool operator()(const auto& a, const auto& b) const { return get_key(a) == get_key(b); }
    std::size_t operator()(const HashOnly& value) const { return value.hash; }
    bool operator()(const HashOnly& /*value*/, Entry* const& /*entry*/) const { return true; }
  };

  template <boost::intrusive::list_member_hook<> Entry::*hook>
  using List = boost::intrusive::list<
      Entry, boost::intrusive::member_hook<Entry, boost::intrusive::list_member_hook<>, hook>>;

  struct Queue : List<&Entry::queue_hook> {
    std::uint64_t bytes = 0;
  };

  void retire_matching(auto& entries, auto is_stale) {
    for (auto next = entries.begin(); next != entries.end();) {
      if (Entry& entry = *next++; is_stale(entry)) retire(entry);
    }
  }

  Queue& get_queue(State state) { return queues_[static_cast<std::size_t>(state)]; }
  void move_to_queue(Entry& entry, State state);
  void set_bytes(Entry& entry, std::uint64_t overhead_bytes, std::uint64_t body_bytes);
  bool should_free_bytes(std::uint64_t limit);
  void evict(Entry& entry);
  void evict_one_entry();
  std::uint32_t& get_ghost(const Entry& entry);

  const telemetry::Counter eviction_counter_;
  boost::unordered_flat_set<Entry*, KeyTraits, KeyTraits> index_;
  std::array<Queue, static_cast<std::size_t>(State::retired) + 1> queues_;
  List<&Entry::descriptor_hook> descriptor_holders_;
  std::vector<std::uint32_t> ghosts_;  // fingerprints of entries evicted from the small queue
  std::vector<std::unique_ptr<Entry>> closable_;
  CacheUsage usage_;
  std::uint64_t overhead_bytes_ = 0;
  std::uint64_t total_freed_bytes_ = 0;
};

}  // namespace prws::cache
