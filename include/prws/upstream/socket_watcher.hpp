#pragma once

#include <atomic>

#include "prws/engine/poller_shards.hpp"
#include "prws/http/body_source.hpp"
#include "prws/os/descriptor_table.hpp"

namespace prws::upstream {

// Routes the events of upstream sockets. They are in the same pollers as the clients' sockets, and
// an event wakes the client connection that has leased the socket. So that connection's owner owns
// both sockets, and a lease changes nothing in the kernel.
//
// A poller adds to `events` and then reads `lessee` and `interest`. The owner writes those two and
// then takes `events`. So either the owner sees an event, or the poller wakes it.
class SocketWatcher {
 public:
  static constexpr http::ConnectionId nobody = -1;
  static constexpr http::ConnectionId pool = -2;

  struct Slot {
    std::atomic<http::ConnectionId> lessee = nobody;
    std::atomic<os::Events> interest = 0;
    std::atomic<os::Events> events = 0;
  };

  SocketWatcher(engine::PollerShards& poller_shards, unsigned max_descriptors)
      : shards(poller_shards), slots(max_descriptors) {}

  // For a poller's thread. Returns whom to wake: a client connection, `pool` or `nobody`.
  http::ConnectionId record_events(int socket, os::Events events) {
    Slot& slot = slots[socket];
    if (slot.lessee == nobody) return nobody;
    slot.events |= events;
    return (slot.interest & events) != 0 ? slot.lessee.load() : nobody;
  }

  engine::PollerShards& shards;
  os::DescriptorTable<Slot> slots;
  std::atomic<std::size_t> open_count = 0;
  std::atomic<std::uint8_t> next_shard_selector = 0;
};

}  // namespace prws::upstream
