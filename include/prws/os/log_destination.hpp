#pragma once

#include <optional>
#include <string>

#include "prws/os/descriptor.hpp"

// A log destination is "stdout", "stderr" or a path. These functions throw std::system_error.
namespace prws::os {

// Returns the descriptor of this process that `destination` names: directly, as /dev/stdout or
// /dev/fd/N does, or through symlinks. Returns nullopt for any other path.
std::optional<int> find_named_descriptor(const std::string& destination);

// Opens `destination` for appending. A named descriptor is duplicated, because opening it by path
// fails for a socket, and for a pipe or terminal that another user owns.
Descriptor open_log_destination(const std::string& destination);

// Checks that `destination` could be opened, without creating it.
void check_log_destination(const std::string& destination);

}  // namespace prws::os
