#pragma once

#include <atomic>

#include "prws/os/clock.hpp"

namespace prws::server {

// Controls the length of one listener's accept queue. Thread-safe.
//
// Under sustained overload the queue is full. If it holds more connections than can be served
// before their clients time out, all work is wasted. So the backlog is reduced to what can be
// served within accept.max_wait, and the kernel drops further SYNs cheaply, for the clients to
// retransmit.
class ListenBacklogController {
 public:
  ListenBacklogController(int listener, unsigned backlog)
      : listener_(listener), backlog_(backlog) {}

  // A listener stays readable while nothing can be accepted, so pollers ignore it until `end`.
  void pause_until(Instant end) { pause_end_ = end; }
  Instant get_pause_end() const { return pause_end_; }

  // Call it after `count` consecutive accepts, with the last of their sockets.
  void adjust_backlog(unsigned count, int last_socket, Duration max_wait, Instant now);

  // Restores the configured backlog, if the overload has ended by `now`.
  void restore_backlog(Instant now);

 private:
  const int listener_;
  const unsigned backlog_;
  std::atomic<Instant> pause_end_{};
  std::atomic<Instant> last_adjustment_{};
  std::atomic<unsigned> accepted_count_ = 0;            // since `last_adjustment_`
  std::atomic<Instant> restore_time_ = Instant::max();  // set while the backlog is reduced
};

}  // namespace prws::server
