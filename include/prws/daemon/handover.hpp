#pragma once

#include <optional>
#include <string>
#include <vector>

#include "prws/config/sources.hpp"
#include "prws/daemon/process_resources.hpp"

namespace prws::daemon {

// The state that an upgrade passes from the old process to the new one, in an environment variable.
struct Handover {
  // Returns nullopt unless this process was started by an upgrade.
  static std::optional<Handover> read_from_environment();

  // Starts `program`, and returns its pid once it is serving. On failure, reaps it and throws
  // std::runtime_error with its error message.
  static pid_t start_successor(const std::string& program,
                               const std::vector<std::string>& arguments,
                               const ProcessResources& resources,
                               const std::vector<config::LiveChange>& live_changes);

  ProcessResources resources;
  std::vector<config::LiveChange> live_changes;
  os::Descriptor status_pipe;  // receives `startup_success_message` or an error message
};

constexpr std::string_view startup_success_message = "ready";

}  // namespace prws::daemon
