#pragma once

#include <atomic>

#include "prws/os/clock.hpp"
#include "prws/os/epoll.hpp"

namespace prws::acme {

// The waits of the ACME thread. Any thread may call `cancel`. The other
// methods throw Cancelled after `cancel`.
class Cancellation {
 public:
  void cancel();
  void throw_if_cancelled() const;

  // Returns false if `deadline` passes before `socket` has one of the `interest` events.
  bool wait_for_socket(int socket, os::Events interest, Instant deadline);
  void sleep_until(Instant deadline);

 private:
  std::atomic<bool> is_cancelled_ = false;
  os::Epoll poller_;
};

}  // namespace prws::acme
