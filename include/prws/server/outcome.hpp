#pragma once

#include <cstdint>

namespace prws {

// The result of a stage for one task. src/stages/pipeline.cpp routes each to the next stage.
enum class Outcome : std::uint8_t {
  // Of a notification for the accept stage.
  listener_ready,     // a listener has queued connections
  connection_closed,  // a connection has closed, and accept.on_close is set

  // Of a block.
  readable,        // the socket has input
  received,        // the block has input that is not decoded
  parsed,          // a stream waits for Handler::process_stream
  needs_upstream,  // an exchange is runnable
  response_ready,  // the connection has output
  finished,        // the pass is over

  // Of a connection without a block.
  needs_handshake,

  // Of a blocking job.
  needs_disk,
  needs_compression,
  needs_password_check,
  job_completed,  // the resource manager must take its result

  // Of a DNS lookup or a health check.
  needs_monitor,

  // Of a notification for the resource manager.
  files_changed,  // inotify has events
  maintenance_due,
  purge_requested,
};

}  // namespace prws
