#include "prws/os/pollers/descriptor_list.hpp"

#include <sys/eventfd.h>

#include <algorithm>

namespace prws::os {
namespace {

pollfd make_entry(int fd, Events interest) {
  return {interest != 0 ? fd : ~fd, static_cast<short>(to_kernel_events(interest)), 0};
}

}  // namespace

DescriptorListPoller::DescriptorListPoller()
    : interrupt_fd_(check_syscall(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")),
      list_{make_entry(get_interrupt_fd(), readable)} {}

bool DescriptorListPoller::add(int fd, Events interest) {
  const std::lock_guard lock(mutex_);
  index_by_fd_.resize(std::max(index_by_fd_.size(), static_cast<std::size_t>(fd) + 1));
  index_by_fd_[fd] = list_.size();
  list_.push_back(make_entry(fd, interest));
  interrupt_if_waiting();
  return true;
}

void DescriptorListPoller::change(int fd, Events interest) {
  const std::lock_guard lock(mutex_);
  list_[index_by_fd_[fd]] = make_entry(fd, interest);
  interrupt_if_waiting();
}

// A wait holds a reference to its sockets, so it must end before the client can see a close.
void DescriptorListPoller::remove(int fd) {
  const std::lock_guard lock(mutex_);
  index_by_fd_[get_descriptor(list_.back())] = index_by_fd_[fd];
  list_[index_by_fd_[fd]] = list_.back();
  list_.pop_back();
  interrupt_if_waiting();
}

void DescriptorListPoller::interrupt() { ::eventfd_write(get_interrupt_fd(), 1); }

void DescriptorListPoller::interrupt_if_waiting() {
  if (std::exchange(is_waiting_, false)) interrupt();
}

void DescriptorListPoller::clear_interrupt() const {
  eventfd_t interrupt_count = 0;
  ::eventfd_read(get_interrupt_fd(), &interrupt_count);
}

std::span<const Readiness> DescriptorListPoller::poll_snapshot(
    const std::function<void(std::span<pollfd>)>& poll_function) {
  std::unique_lock lock(mutex_);
  snapshot_ = list_;
  is_waiting_ = true;
  lock.unlock();
  poll_function(snapshot_);
  lock.lock();
  is_waiting_ = false;
  lock.unlock();

  if (snapshot_[0].revents != 0) clear_interrupt();
  ready_.clear();
  for (const pollfd& entry : std::span(snapshot_).subspan(1)) {
    if (entry.revents != 0) ready_.push_back({entry.fd, from_kernel_events(entry.revents)});
  }
  return ready_;
}

std::span<const Readiness> DescriptorListPoller::poll_list(Duration timeout) {
  return poll_snapshot([timeout](std::span<pollfd> list) {
    ::poll(list.data(), list.size(), to_timeout_milliseconds(timeout));
  });
}

std::vector<int> DescriptorListPoller::list_descriptors() {
  const std::lock_guard lock(mutex_);
  std::vector<int> all(list_.size() - 1);
  std::ranges::transform(std::span(list_).subspan(1), all.begin(), get_descriptor);
  return all;
}

}  // namespace prws::os
