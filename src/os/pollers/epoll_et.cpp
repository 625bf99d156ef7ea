// Edge-triggered, registered once for both directions. An idle connection costs nothing.

#include "prws/os/pollers/epoll_base.hpp"

namespace prws::os {
namespace {

class EpollEtPoller final : public EpollPoller {
 public:
  bool add(int fd, Events /*interest*/) override { return epoll_.add(fd, Epoll::edge_triggered); }
};

}  // namespace

std::unique_ptr<Poller> make_epoll_et(const PollerConfig& /*config*/) {
  return std::make_unique<EpollEtPoller>();
}

}  // namespace prws::os
