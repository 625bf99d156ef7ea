#pragma once

#include <array>
#include <atomic>
#include <utility>

#include "prws/engine/stage_executor.hpp"
#include "prws/os/poller.hpp"

namespace prws::engine {

// Where one socket is registered. It belongs to the socket's owner.
struct PollerRegistration {
  static_assert(max_threads <= 256);

  std::uint8_t shard_selector = 0;
  std::uint8_t shard = 0;
  bool is_registered = false;
  os::Events interest = 0;  // as last passed to the poller
};

// The pollers that watch sockets, one for each worker of a stage. A socket joins one only when it
// first has to wait, and moves when it next waits after their number has changed.
class PollerShards {
 public:
  using Factory = std::function<std::unique_ptr<os::Poller>(const os::PollerConfig&)>;

  PollerShards(Factory create_poller, os::PollerConfig config)
      : create_poller_(std::move(create_poller)), config_(std::move(config)) {}

  // For the thread that starts workers, before `resize` covers the shard. Pollers are never freed.
  os::Poller& get_poller(unsigned shard) {
    if (!pollers_[shard]) pollers_[shard] = create_poller_(config_);
    return *pollers_[shard];
  }
  void resize(unsigned count) { count_ = count; }

  // These are for the socket's owner. The first returns false if the kernel refuses the socket.
  bool watch_socket(int socket, PollerRegistration& registration, os::Events interest) {
    const os::Events previous_interest = std::exchange(registration.interest, interest);
    const auto shard = static_cast<std::uint8_t>(registration.shard_selector % count_);
    if (registration.is_registered && registration.shard == shard) {
      if (interest != previous_interest) pollers_[shard]->change(socket, interest);
      return true;
    }
    if (registration.is_registered) pollers_[registration.shard]->remove(socket);
    registration.shard = shard;
    registration.is_registered = interest != 0 && pollers_[shard]->add(socket, interest);
    return registration.is_registered || interest == 0;
  }
  void remove_closing_socket(int socket, const PollerRegistration& registration) {
    if (registration.is_registered) pollers_[registration.shard]->on_close(socket);
  }

 private:
  const Factory create_poller_;
  const os::PollerConfig config_;
  std::array<std::unique_ptr<os::Poller>, max_threads> pollers_;
  std::atomic<unsigned> count_ = 0;
};

}  // namespace prws::engine
