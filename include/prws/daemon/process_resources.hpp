#pragma once

#include <string>
#include <vector>

#include "prws/config/settings.hpp"
#include "prws/daemon/listeners.hpp"
#include "prws/daemon/shutdown_pipe.hpp"
#include "prws/os/descriptor.hpp"
#include "prws/os/pid_file.hpp"

namespace prws::daemon {

// Unlinks `paths` on destruction, so that a failed start leaves no files behind.
struct UnlinkGuard {
  UnlinkGuard() = default;
  UnlinkGuard(UnlinkGuard&&) = default;
  UnlinkGuard& operator=(UnlinkGuard&&) = default;
  ~UnlinkGuard();

  std::vector<std::string> paths;
};

// The sockets and the pid lock, which only one server can own. An upgrade passes them on as open
// descriptors, so no connection is refused during it.
struct ProcessResources {
  // Takes what `settings` requires from `inherited` or from systemd, and opens the rest. Throws
  // std::runtime_error.
  static ProcessResources acquire(const config::Settings& settings, bool as_daemon,
                                  ProcessResources inherited);

  // Unlinks the admin socket and the pid file, and closes everything.
  void remove_runtime_files();

  ListenSockets listeners;
  ListenSockets metrics_listeners;
  os::Descriptor admin_socket;
  std::string admin_path;
  std::string admin_setting;  // the value of admin.socket from which `admin_path` was derived
  os::PidFile pid_file;
  ShutdownPipe shutdown_pipe;
  UnlinkGuard unlink_guard;
  std::vector<std::string> warnings;  // startup warnings, to log once the error log is open
};

}  // namespace prws::daemon
