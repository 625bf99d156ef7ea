#pragma once

#include <string>
#include <vector>

#include "prws/daemon/server.hpp"

namespace prws::daemon {

// Runs a server until it stops, and returns the exit status. With `as_daemon`, the server runs in a
// child process, and this returns once it is listening. Throws if it cannot start.
int run_server(Invocation invocation, const std::string& config_file,
               const config::Assignments& flags, bool as_daemon);

// Checks everything that can be checked without binding. Throws on an error, and returns the
// warnings. If called as root, it first switches to the configured user, who must be able to read
// the files.
std::vector<std::string> check_config(const config::ConfigSources& sources);

// Switches user like `check_config`, and returns the settings without checking any files.
config::Settings load_settings_as_user(const config::ConfigSources& sources);

}  // namespace prws::daemon
