#include "prws/os/epoll.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>

namespace prws::os {

// Every write to an edge-triggered eventfd is an edge, so `interrupt_fd_` never has to be read.
Epoll::Epoll()
    : epoll_(check_syscall(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1")),
      interrupt_fd_(check_syscall(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")) {
  check_syscall(add(interrupt_fd_.get(), EPOLLIN | EPOLLET) ? 0 : -1, "epoll_ctl");
}

std::span<const Readiness> Epoll::wait(Duration timeout) {
  const int count = ::epoll_wait(get_fd(), kernel_events_.data(), max_transfers,
                                 to_timeout_milliseconds(timeout));
  std::size_t ready_count = 0;
  for (const epoll_event& event : std::span(kernel_events_).first(std::max(count, 0))) {
    if (event.data.fd != interrupt_fd_.get())
      ready_[ready_count++] = {event.data.fd, from_kernel_events(event.events)};
  }
  return std::span(ready_).first(ready_count);
}

void Epoll::interrupt() const { ::eventfd_write(interrupt_fd_.get(), 1); }

bool Epoll::control_descriptor(int operation, int fd, std::uint32_t event_mask) const {
  epoll_event event{event_mask, {.fd = fd}};
  return ::epoll_ctl(epoll_.get(), operation, fd, &event) == 0;
}

std::uint32_t to_kernel_events(Events interest) {
  return ((interest & readable) != 0 ? EPOLLIN | EPOLLRDHUP : 0U) |
         ((interest & writable) != 0 ? EPOLLOUT : 0U) |
         ((interest & peer_closed) != 0 ? EPOLLRDHUP : 0U);
}

Events from_kernel_events(std::uint32_t kernel_events) {
  if ((kernel_events & (EPOLLERR | EPOLLHUP)) != 0)
    return readable | writable | peer_closed | hung_up;
  return ((kernel_events & EPOLLIN) != 0 ? readable : 0) |
         ((kernel_events & EPOLLOUT) != 0 ? writable : 0) |
         ((kernel_events & EPOLLRDHUP) != 0 ? peer_closed : 0);
}

Events poll_events(int fd) {
  pollfd entry{fd, POLLIN | POLLOUT | POLLRDHUP, 0};
  return ::poll(&entry, 1, 0) > 0 ? from_kernel_events(static_cast<std::uint16_t>(entry.revents))
                                  : 0;
}

int to_timeout_milliseconds(Duration timeout) {
  if (timeout == no_timeout) return -1;
  const Duration clamped = std::clamp<Duration>(timeout, 0s, 24h);
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(clamped).count());
}

}  // namespace prws::os
