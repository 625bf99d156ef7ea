#pragma once

#include <optional>

#include "prws/admin/control.hpp"
#include "prws/os/descriptor.hpp"

namespace prws::daemon {

// Tells the processes that upgrades have replaced, and that are still finishing responses, that the
// service is stopping. All generations share one pipe, and only the serving process keeps its write
// end. The pipe is never read, so that every process sees the same state: one byte or a closed
// write end means a graceful shutdown, and two bytes an immediate one.
struct ShutdownPipe {
  // Creates the pipe, unless it exists. Throws std::system_error.
  void open();

  void publish_mode(admin::ShutdownMode mode) const;
  std::optional<admin::ShutdownMode> poll_mode() const;

  os::Descriptor read_end;
  os::Descriptor write_end;
};

}  // namespace prws::daemon
