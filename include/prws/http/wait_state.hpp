#pragma once

#include <cstdint>

#include "prws/os/clock.hpp"

namespace prws::http {

// What a connection or a stream waits for between pipeline passes. The table in
// src/server/state_machine.cpp gives each reason its timeout and the action at that timeout.
enum class WaitReason : std::uint8_t {
  closed,  // the connection's record is unused
  none,    // no deadline of its own

  // Of a connection.
  handshake,     // the client's next TLS handshake message
  request_head,  // the first request, or the rest of a request head
  idle,          // the next request
  over_limit,    // any of those, on a connection that exceeds a connection limit
  socket_write,  // space in the socket's send buffer
  lingering,     // the client's FIN, after the last response

  // Of a stream.
  request_body,   // the rest of the request
  handler,        // the handler's result
  response_body,  // the next chunk of the response body
  flow_control,   // HTTP/2 window
  upload,         // more of a request body that is forwarded
  upstream,       // an upstream server; its timeout depends on the path, so `since` is the deadline
  half_closed,    // the next part of a fill, after the client's FIN
  throttled,      // max_bandwidth to allow more; `since` is the deadline
  discarding_body  // the rest of a request body, after the response
};

struct WaitState {
  WaitReason reason = WaitReason::closed;
  Instant since;  // the start of the wait, or the last progress
};

// A client that sends its FIN during a response has usually left. If it has not, a write shows
// that.
constexpr Duration half_closed_timeout = 1s;

// A client that accepts fewer response bytes than this within timeouts.send is stalled.
constexpr std::uint32_t min_progress_size = 4 << 10;

}  // namespace prws::http
