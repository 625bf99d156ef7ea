#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "prws/os/clock.hpp"

namespace prws::os {

using Events = std::uint8_t;
constexpr Events readable = 1;
constexpr Events writable = 2;
constexpr Events peer_closed = 4;  // the peer may have shut down sending, so read until EOF

constexpr Events hung_up = 8;  // both directions are shut down, or the connection was reset

constexpr Duration no_timeout = Duration::max();

// The maximum number of events or socket operations in one system call.
constexpr std::size_t max_transfers = 64;

struct Readiness {
  int fd;
  Events events;
};

// Reports ready connections to one thread, which calls `wait`. Any thread may call the other
// methods, but calls for the same descriptor must not overlap.
//
// The caller reads or writes until the result is short, and records every reported event. So a
// mechanism may be edge-triggered or level-triggered, and may ignore the interest set. Events are
// hints: an event may be stale, and refer to a descriptor that has since been closed or reused.
class Poller {
 public:
  virtual ~Poller() = default;

  // Returns false and sets errno if the kernel cannot register the descriptor.
  virtual bool add(int fd, Events interest) = 0;
  virtual void change(int /*fd*/, Events /*interest*/) {}
  virtual void remove(int fd) = 0;

  // Called instead of `remove` when the descriptor is about to be closed.
  virtual void on_close(int /*fd*/) {}

  // The result is valid until the next call. It may be empty.
  virtual std::span<const Readiness> wait(Duration timeout) = 0;

  // Ends the current wait, or the next one if none is in progress.
  virtual void interrupt() = 0;
};

// The values of events.mechanism. Each is a file in src/os/pollers/.
#define PRWS_MECHANISMS(ROW)    \
  ROW(epoll_et, "epoll-et")     \
  ROW(epoll_lt, "epoll-lt")     \
  ROW(epoll2, "epoll2")         \
  ROW(epoll_ctlv, "epoll-ctlv") \
  ROW(poll, "poll")             \
  ROW(select, "select")         \
  ROW(rtsig, "rtsig")           \
  ROW(hybrid, "hybrid")

#define PRWS_ROW(id, name) id,
enum class Mechanism : std::uint8_t { PRWS_MECHANISMS(PRWS_ROW) };
#undef PRWS_ROW

#define PRWS_ROW(id, name) name,
inline constexpr auto mechanism_names =
    std::to_array<std::string_view>({PRWS_MECHANISMS(PRWS_ROW)});
#undef PRWS_ROW

struct PollerConfig {
  Mechanism mechanism = Mechanism::epoll_et;
  bool use_ring = true;
  std::function<void()> on_overflow = [] {};  // called when the real-time signal queue overflows
};

// These throw std::system_error.
std::unique_ptr<Poller> make_poller(const PollerConfig& config);
#define PRWS_ROW(id, name) std::unique_ptr<Poller> make_##id(const PollerConfig& config);
PRWS_MECHANISMS(PRWS_ROW)
#undef PRWS_ROW

}  // namespace prws::os
