#pragma once

#include <atomic>
#include <cstdint>

#include "prws/os/poller.hpp"

namespace prws::server {

// Events in addition to the socket's.
constexpr os::Events woken = 16;    // a job is complete, a deadline is due, or the shards changed
constexpr os::Events evicted = 32;  // close the connection, if it is still waiting

// Who may access a connection. It has one owner at a time, or none while it is parked.
//
// The word holds the events that have arrived since the owner last collected them and, only while
// parked, the events that the connection waits for. `signal` either adds to the first set, or
// matches the second and becomes the owner. `park` succeeds only on an empty word. So an event that
// arrives while the connection is owned is seen by that owner, and a later one creates a new owner.
// A closed connection is never parked, so a stale event only leaves a hint for the next connection
// with that descriptor.
class Ownership {
 public:
  // For any thread. Returns true if the caller is now the owner.
  bool signal(os::Events events) {
    std::uint16_t word = word_;
    bool is_awaited = false;
    do {
      is_awaited = (word >> 8 & events) != 0;
    } while (!word_.compare_exchange_weak(word, is_awaited ? 0 : word | events));
    if (is_awaited) ready_ |= static_cast<os::Events>(word | events);
    return is_awaited;
  }

  // Releases ownership. Returns false, and keeps it, if one of `interest` has already arrived.
  bool park(os::Events interest) {
    while (!has_events(interest)) {
      std::uint16_t word = 0;
      if (word_.compare_exchange_strong(word, static_cast<std::uint16_t>(interest << 8)))
        return true;
      collect_events();
    }
    return false;
  }

  void collect_events() { ready_ |= static_cast<os::Events>(word_.exchange(0)); }

  // The owner's view. An edge is reported once, so readiness is kept until a system call is short.
  bool has_events(os::Events events) const { return (ready_ & events) != 0; }
  void add_events(os::Events events) { ready_ |= events; }
  void clear_events(os::Events events) { ready_ &= static_cast<os::Events>(~events); }

  // The kernel passes a descriptor from the thread that closed it to the thread that accepts it.
  // These two establish the same ordering in the C++ memory model.
  void mark_closed() { word_ = 0; }
  void mark_open(os::Events assumed_events) {
    word_.exchange(0);
    ready_ = assumed_events;
  }

 private:
  std::atomic<std::uint16_t> word_ = 0;
  os::Events ready_ = 0;
};

}  // namespace prws::server
