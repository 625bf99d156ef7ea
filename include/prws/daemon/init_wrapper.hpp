#pragma once

#include <optional>
#include <string>

namespace prws::daemon {

// Returns the name of process 1 if it is expected to exit when this process does, as a container's
// init wrapper or entry point script does. The kernel then kills every process in the PID
// namespace, including the one that an upgrade has started.
//
// No interface reports this, so it is inferred from the ancestors of this process. Call it only in
// a foreground process that an upgrade did not start: process 1 adopts the others.
std::optional<std::string> find_init_wrapper();

}  // namespace prws::daemon
