#pragma once

#include "prws/config/settings.hpp"
#include "prws/server/block.hpp"

// The connection's state machine. Between passes a connection is in the state that its WaitReason
// names, and each of its streams has a WaitReason too.
namespace prws::server {

// The limits for which a waiting connection may be closed.
enum class Resource : std::uint8_t { connections = 1, memory = 2, sessions = 4 };

// The deadline of each wait, under one version of the settings.
class Timeouts {
 public:
  Timeouts(const config::Settings& settings, bool is_draining)
      : settings_(settings), is_draining_(is_draining) {}

  Instant get_deadline(http::WaitState wait) const;
  bool is_draining() const { return is_draining_; }

 private:
  const config::Settings& settings_;
  bool is_draining_;
};

bool is_evictable(http::WaitReason reason, Resource resource);

// At the start of a pass: the first stage that the block needs.
Outcome get_first_outcome(Block& block);

// At the start of a pass, instead: applies the timeout action of every wait that has expired.
Outcome expire_waits(Block& block, const Timeouts& timeouts);

// At the end of a pass: updates the waits and `awaited_events`, and returns the earliest wait.
http::WaitState enter_next_state(Block& block, const Timeouts& timeouts, Instant now);

// The same, after a step of the TLS handshake, which runs without a block.
void enter_handshake_state(Connection& connection, bool has_pending_output, Instant now);

}  // namespace prws::server
