#pragma once

#include <string>

#include "prws/os/descriptor.hpp"

// Unix stream sockets.
namespace prws::net {

// On failure, returns an invalid descriptor and sets errno. For a non-blocking socket, EAGAIN means
// that the listener's backlog is full.
os::Descriptor connect_unix(const std::string& path, bool is_blocking = true);

// Returns a non-blocking listener with mode 0600. Replaces a stale socket file, and returns an
// invalid descriptor if another process listens on `path`. Throws std::system_error.
os::Descriptor listen_unix(const std::string& path);

}  // namespace prws::net
