#pragma once

#include <boost/container/small_vector.hpp>
#include <boost/intrusive/list_hook.hpp>
#include <cstdint>
#include <vector>

#include "prws/files/cache_key.hpp"
#include "prws/files/resource.hpp"

namespace prws::cache {

class Table;

// The socket of a connection to wake. A wake-up is only a hint to retry, so it may be stale.
using Waiter = int;

// A resource and the resource manager's state for it. The holder of a pin may read the key, the
// resource, and the representations that it was given. The rest belongs to the resource manager.
struct Entry {
  // Which queue of the Table it is in.
  enum class State : std::uint8_t {
    loading,
    small_queue,
    main_queue,
    accepted_password,
    rejected_password,
    retired  // removed from the index, and kept alive only by its pins
  };

  static constexpr std::uint8_t max_use_count = 3;

  explicit Entry(const files::CacheKey& entry_key)
      : key(entry_key), key_text(key.text.begin(), key.text.end()) {
    key.text = {key_text.data(), key_text.size()};
  }

  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  virtual ~Entry() = default;

  // The memory that a derived class adds.
  virtual std::uint64_t get_extra_bytes() const { return 0; }

  void update_next_deadline() { next_deadline = std::min({expires_at, recheck_at, snapshot_at}); }

  files::CacheKey key;
  Table* table = nullptr;
  std::uint32_t pin_count = 0;
  State state = State::loading;
  std::uint8_t use_count = 0;
  std::uint8_t attempted_codings = 0;         // one bit for each
  files::FileWatcher::Epoch valid_epoch = 0;  // no dependency had changed by this epoch
  Instant next_deadline;                      // the earliest of the three deadlines below
  boost::container::small_vector<char, 40> key_text;

  files::Representations compressed;
  files::Resource resource;

  // What the first hit after each of these does.
  Instant expires_at = Instant::max();   // waits for a new load
  Instant recheck_at = Instant::max();   // compares the entry with its file in the background
  Instant snapshot_at = Instant::max();  // copies the open file into memory in the background

  files::FileWatcher::Epoch load_epoch = 0;
  std::uint64_t total_bytes = 0;
  std::uint64_t overhead_bytes = 0;  // the part of `total_bytes` that no body has reserved
  unsigned descriptor_count = 0;
  std::uint8_t deferred_codings = 0;  // failed for lack of memory; retried after the next recheck
  std::vector<Waiter> waiters;
  boost::intrusive::list_member_hook<> queue_hook;
  boost::intrusive::list_member_hook<> descriptor_hook;
};

// Keeps an entry alive, in or out of the cache, until it is released.
struct Pin {
  Entry* entry = nullptr;
  files::FileWatcher::Epoch request_epoch = 0;
  bool is_waiting = false;
};

}  // namespace prws::cache
