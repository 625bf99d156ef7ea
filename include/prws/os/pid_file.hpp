#pragma once

#include <string>

#include "prws/os/descriptor.hpp"

namespace prws::os {

// A locked file that contains the server's pid. The lock belongs to the descriptor, so an upgrade
// can pass it on, and a stale file from a killed process does not prevent a start.
struct PidFile {
  // Throws std::runtime_error with the holder's pid if the file is locked.
  static PidFile lock(const std::string& path);

  void write_own_pid() const;
  void remove();

  std::string path;
  Descriptor fd;
};

}  // namespace prws::os
