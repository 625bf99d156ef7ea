// Level-triggered, with a system call for every change of interest.

#include "prws/os/pollers/epoll_base.hpp"

namespace prws::os {
namespace {

class EpollLtPoller final : public EpollPoller {
 public:
  bool add(int fd, Events interest) override {
    return epoll_.add(fd, to_level_triggered_mask(interest));
  }
  void change(int fd, Events interest) override {
    epoll_.change(fd, to_level_triggered_mask(interest));
  }
};

}  // namespace

std::unique_ptr<Poller> make_epoll_lt(const PollerConfig& /*config*/) {
  return std::make_unique<EpollLtPoller>();
}

}  // namespace prws::os
