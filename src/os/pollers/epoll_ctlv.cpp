// Level-triggered, with interest changes batched and applied before each wait. Linux has no
// epoll_ctlv system call, so they are submitted through io_uring.

#include <boost/container/flat_map.hpp>
#include <mutex>

#include "prws/os/pollers/epoll_base.hpp"
#include "prws/os/ring.hpp"

namespace prws::os {
namespace {

class EpollCtlvPoller final : public EpollPoller {
 public:
  explicit EpollCtlvPoller(bool use_ring) : use_ring_(use_ring) {}

  bool add(int fd, Events interest) override {
    return epoll_.add(fd, to_level_triggered_mask(interest));
  }

  void change(int fd, Events interest) override {
    const std::lock_guard lock(mutex_);
    changes_[fd] = {to_level_triggered_mask(interest), {.fd = fd}};
    if (std::exchange(is_waiting_, false)) interrupt();
  }

  void remove(int fd) override {
    on_close(fd);
    epoll_.remove(fd);
  }

  void on_close(int fd) override {
    const std::lock_guard lock(mutex_);
    changes_.erase(fd);
  }

  std::span<const Readiness> wait(Duration timeout) override {
    std::unique_lock lock(mutex_);
    apply_changes();
    is_waiting_ = true;
    lock.unlock();
    const auto ready = epoll_.wait(timeout);
    lock.lock();
    is_waiting_ = false;
    return ready;
  }

 private:
  void apply_changes() {
    for (std::size_t first = 0; first < changes_.size();) {
      const auto prepare = [&](io_uring_sqe* entry, std::size_t i) {
        auto& [fd, event] = *changes_.nth(first + i);
        io_uring_prep_epoll_ctl(entry, epoll_.get_fd(), fd, EPOLL_CTL_MOD, &event);
      };
      const std::size_t count = std::min(changes_.size() - first, max_transfers);
      const std::size_t submitted_count = use_ring_ ? Ring::get_thread_instance().submit_batch(
                                                          count, prepare, [](std::size_t, int) {})
                                                    : 0;
      first += submitted_count;
      if (submitted_count > 0) continue;
      const auto& [fd, event] = *changes_.nth(first++);
      epoll_.change(fd, event.events);
    }
    changes_.clear();
  }

  const bool use_ring_;
  std::mutex mutex_;
  boost::container::flat_map<int, epoll_event> changes_;
  bool is_waiting_ = false;
};

}  // namespace

std::unique_ptr<Poller> make_epoll_ctlv(const PollerConfig& config) {
  return std::make_unique<EpollCtlvPoller>(config.use_ring);
}

}  // namespace prws::os
