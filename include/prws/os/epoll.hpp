#pragma once

#include <sys/epoll.h>

#include <array>

#include "prws/os/descriptor.hpp"
#include "prws/os/poller.hpp"

namespace prws::os {

// An epoll instance that one thread waits on, and that any thread may modify or interrupt. It is
// used for listeners, signals and inotify, regardless of which Poller watches the connections.
class Epoll {
 public:
  static constexpr std::uint32_t edge_triggered = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET;
  static constexpr std::uint32_t level_triggered_input = EPOLLIN;  // level-triggered
  static constexpr std::uint32_t exclusive_input =
      EPOLLIN | EPOLLEXCLUSIVE;  // wakes one of the instances

  // Throws std::system_error.
  Epoll();

  // Closing a descriptor also removes it. On failure these return false and set errno.
  bool add(int fd, std::uint32_t event_mask) const {
    return control_descriptor(EPOLL_CTL_ADD, fd, event_mask);
  }
  bool change(int fd, std::uint32_t event_mask) const {
    return control_descriptor(EPOLL_CTL_MOD, fd, event_mask);
  }
  bool remove(int fd) const { return control_descriptor(EPOLL_CTL_DEL, fd, 0); }

  // Same contract as Poller::wait and Poller::interrupt.
  std::span<const Readiness> wait(Duration timeout);
  void interrupt() const;

  int get_fd() const { return epoll_.get(); }

 private:
  bool control_descriptor(int operation, int fd, std::uint32_t event_mask) const;

  Descriptor epoll_;
  Descriptor interrupt_fd_;
  std::array<epoll_event, max_transfers> kernel_events_{};
  std::array<Readiness, max_transfers> ready_{};
};

// Convert between Events and the kernel's mask, whose bits are the same for epoll, poll and
// signals.
std::uint32_t to_kernel_events(Events interest);
Events from_kernel_events(std::uint32_t kernel_events);

// Returns the current events of `fd`, without waiting.
Events poll_events(int fd);

// Rounds up. Returns -1 for `no_timeout`.
int to_timeout_milliseconds(Duration timeout);

}  // namespace prws::os
