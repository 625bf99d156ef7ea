#pragma once

#include "prws/os/epoll.hpp"

namespace prws::os {

// The base of the four epoll mechanisms.
class EpollPoller : public Poller {
 public:
  void remove(int fd) override { epoll_.remove(fd); }
  std::span<const Readiness> wait(Duration timeout) override { return epoll_.wait(timeout); }
  void interrupt() override { epoll_.interrupt(); }

 protected:
  // epoll reports a reset regardless of the interest set, so an empty set must be one-shot.
  static std::uint32_t to_level_triggered_mask(Events interest) {
    return interest != 0 ? to_kernel_events(interest) : EPOLLONESHOT;
  }

  Epoll epoll_;
};

}  // namespace prws::os
