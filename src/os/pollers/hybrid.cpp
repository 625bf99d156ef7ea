// Uses real-time signals under light load, and falls back to poll(2) from a queue overflow until
// the load drops.

#include "prws/os/pollers/rtsig.hpp"

namespace prws::os {
namespace {

// Signals resume when no wait has returned `busy_batch_size` events for `fallback_duration`.
constexpr std::size_t busy_batch_size = 8;
constexpr Duration fallback_duration = 100ms;

class HybridPoller final : public RtSigPoller {
 public:
  using RtSigPoller::RtSigPoller;

  std::span<const Readiness> wait(Duration timeout) override {
    if (polling_until_ && Clock::now() >= *polling_until_) polling_until_.reset();
    if (!polling_until_) return RtSigPoller::wait(timeout);
    const auto ready = poll_list(timeout);
    if (ready.size() >= busy_batch_size) polling_until_ = Clock::now() + fallback_duration;
    return ready;
  }

 private:
  void handle_overflow() override {
    RtSigPoller::handle_overflow();
    stop_signals();
    polling_until_ = Clock::now() + fallback_duration;
  }

  std::optional<Instant> polling_until_;
};

}  // namespace

std::unique_ptr<Poller> make_hybrid(const PollerConfig& config) {
  return std::make_unique<HybridPoller>(config.on_overflow);
}

}  // namespace prws::os
