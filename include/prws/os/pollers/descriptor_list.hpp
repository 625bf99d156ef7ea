#pragma once

#include <poll.h>

#include <mutex>
#include <vector>

#include "prws/os/epoll.hpp"

namespace prws::os {

// The base of the mechanisms for which the kernel keeps no interest set between calls. A wait uses
// a snapshot of the list, and a change to the list interrupts the wait.
class DescriptorListPoller : public Poller {
 public:
  DescriptorListPoller();

  bool add(int fd, Events interest) override;
  void change(int fd, Events interest) override;
  void remove(int fd) override;
  void on_close(int fd) override { DescriptorListPoller::remove(fd); }
  void interrupt() override;

 protected:
  // Lets `poll_function` set `revents` in a snapshot of the list, and returns the ready
  // descriptors. The first entry is the interrupt descriptor. A descriptor with no interest is
  // stored as its complement, because poll ignores negative descriptors.
  std::span<const Readiness> poll_snapshot(
      const std::function<void(std::span<pollfd>)>& poll_function);
  std::span<const Readiness> poll_list(Duration timeout);

  std::vector<int> list_descriptors();
  int get_interrupt_fd() const { return interrupt_fd_.get(); }
  void clear_interrupt() const;

 private:
  void interrupt_if_waiting();

  Descriptor interrupt_fd_;
  std::mutex mutex_;
  std::vector<pollfd> list_;
  std::vector<std::size_t> index_by_fd_;  // into `list_`
  bool is_waiting_ = false;

  std::vector<pollfd> snapshot_;
  std::vector<Readiness> ready_;
};

inline int get_descriptor(const pollfd& entry) { return entry.fd < 0 ? ~entry.fd : entry.fd; }

}  // namespace prws::os
