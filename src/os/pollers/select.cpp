// select(2). The limit of 1,024 applies only to the fd_set type: the kernel accepts sets of any
// size.

#include <sys/select.h>

#include "prws/os/pollers/descriptor_list.hpp"

namespace prws::os {
namespace {

class DescriptorSet {
 public:
  void clear(int limit) { words_.assign(limit / bits_per_word + 1, 0); }
  void insert(int fd) { words_[fd / bits_per_word] |= 1UL << fd % bits_per_word; }
  bool contains(int fd) const {
    return (words_[fd / bits_per_word] >> fd % bits_per_word & 1) != 0;
  }
  fd_set* get_fd_set() { return reinterpret_cast<fd_set*>(words_.data()); }

 private:
  static constexpr int bits_per_word = NFDBITS;
  std::vector<unsigned long> words_;
};

class SelectPoller final : public DescriptorListPoller {
 public:
  std::span<const Readiness> wait(Duration timeout) override {
    return poll_snapshot(
        [&](std::span<pollfd> list) { select(list, to_timeout_milliseconds(timeout)); });
  }

 private:
  void select(std::span<pollfd> list, int milliseconds) {
    int limit = 0;
    for (const pollfd& entry : list) limit = std::max(limit, entry.fd + 1);
    read_set_.clear(limit);
    write_set_.clear(limit);
    for (const pollfd& entry : list) {
      if ((entry.events & POLLIN) != 0) read_set_.insert(entry.fd);
      if ((entry.events & POLLOUT) != 0) write_set_.insert(entry.fd);
    }
    timeval timeout{milliseconds / 1000, milliseconds % 1000 * 1000L};
    // Fails if a socket was closed after the snapshot was taken. The next snapshot omits it.
    if (::select(limit, read_set_.get_fd_set(), write_set_.get_fd_set(), nullptr,
                 milliseconds < 0 ? nullptr : &timeout) <= 0) {
      return;
    }
    for (pollfd& entry : list) {
      if (entry.fd >= 0 && read_set_.contains(entry.fd)) entry.revents |= POLLIN;
      if (entry.fd >= 0 && write_set_.contains(entry.fd)) entry.revents |= POLLOUT;
    }
  }

  DescriptorSet read_set_;
  DescriptorSet write_set_;
};

}  // namespace

std::unique_ptr<Poller> make_select(const PollerConfig& /*config*/) {
  return std::make_unique<SelectPoller>();
}

}  // namespace prws::os
