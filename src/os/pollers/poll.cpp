// poll(2): the kernel scans every connection in every wait.

#include "prws/os/pollers/descriptor_list.hpp"

namespace prws::os {
namespace {

class PollPoller final : public DescriptorListPoller {
 public:
  std::span<const Readiness> wait(Duration timeout) override { return poll_list(timeout); }
};

}  // namespace

std::unique_ptr<Poller> make_poll(const PollerConfig& /*config*/) {
  return std::make_unique<PollPoller>();
}

}  // namespace prws::os
