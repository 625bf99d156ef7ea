// Level-triggered, registered once for both directions. An idle connection is always writable, so
// every wait reports it and the poller never sleeps.

#include "prws/os/pollers/epoll_base.hpp"

namespace prws::os {
namespace {

class Epoll2Poller final : public EpollPoller {
 public:
  bool add(int fd, Events /*interest*/) override {
    return epoll_.add(fd, to_level_triggered_mask(readable | writable));
  }
};

}  // namespace

std::unique_ptr<Poller> make_epoll2(const PollerConfig& /*config*/) {
  return std::make_unique<Epoll2Poller>();
}

}  // namespace prws::os
