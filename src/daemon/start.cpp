#include "prws/daemon/start.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "prws/acme/setup.hpp"
#include "prws/config/builder.hpp"
#include "prws/config/warnings.hpp"
#include "prws/daemon/handover.hpp"
#include "prws/os/log_destination.hpp"
#include "prws/os/machine.hpp"

namespace prws::daemon {
namespace {

// Switches to `user` and reads every file, so that one that a reload could not read fails now.
CertificateStore::Set load_files_as_user(const config::ConfigSources& sources,
                                         const config::Settings& settings,
                                         const std::string& user) {
  if (!user.empty()) os::User::find_by_name(user).switch_process_user();
  try {
    config::ConfigSources(sources).reload_file();
    config::check_files(sources.get_effective_assignments());
    return CertificateStore::Set::load(settings);
  } catch (const std::runtime_error& error) {
    throw config::Error(user.empty() ? error.what()
                                     : fmt::format("{} (as user {})", error.what(), user));
  }
}

int wait_for_daemon_startup(pid_t child, const os::Descriptor& status_pipe) {
  const std::string message = os::read_to_end(status_pipe.get(), "cannot read the daemon's status");
  if (message == startup_success_message) return 0;
  const std::string exit_reason = os::kill_and_reap(child);
  throw std::runtime_error(message.empty() ? "the daemon terminated with " + exit_reason : message);
}

int start_and_serve(const Invocation& invocation, config::ConfigSources sources, bool as_daemon,
                    Handover& handover) {
  const config::Machine machine = config::Machine::measure();
  const config::Settings settings = config::build(sources.get_effective_assignments(), machine);
  config::check_files(sources.get_effective_assignments());
  ProcessResources resources =
      ProcessResources::acquire(settings, as_daemon, std::move(handover.resources));
  acme::create_storage_for_user(settings);
  CertificateStore::Set certificates = load_files_as_user(sources, settings, settings.user);
  std::ranges::move(config::list_warnings(sources.get_effective_assignments(), settings),
                    std::back_inserter(resources.warnings));
  std::ranges::move(acme::list_warnings(settings), std::back_inserter(resources.warnings));
  if (as_daemon) {
    if (os::find_named_descriptor(settings.error_log) == STDERR_FILENO) {
      for (const std::string& warning : resources.warnings) {
        telemetry::log(telemetry::Level::warning, warning);
      }
      telemetry::log(telemetry::Level::warning,
                     "a daemon has no stderr: set log.errors to a file to keep its messages");
    }
    os::detach_standard_streams();
  }

  Server server(invocation, std::move(sources), settings, machine, std::move(resources),
                std::move(certificates));
  os::write_all(std::exchange(handover.status_pipe, {}).get(), startup_success_message);
  if (!server.run()) std::_Exit(0);
  return 0;
}

}  // namespace

int run_server(Invocation invocation, const std::string& config_file,
               const config::Assignments& flags, bool as_daemon) {
  std::signal(SIGXFSZ, SIG_IGN);  // a log at RLIMIT_FSIZE is handled like a full disk
  os::configure_allocator();
  std::optional<Handover> handover = Handover::read_from_environment();
  invocation.is_detached = as_daemon || handover;
  if (!handover) {
    handover.emplace();
    if (as_daemon) {
      os::Pipe pipe;
      if (const pid_t child = os::fork_session()) {
        pipe.write_end = {};
        return wait_for_daemon_startup(child, pipe.read_end);
      }
      handover->status_pipe = std::move(pipe.write_end);
    }
  }

  try {
    return start_and_serve(invocation, {config_file, flags, handover->live_changes}, as_daemon,
                           *handover);
  } catch (const std::exception& error) {
    if (!handover->status_pipe) throw;
    os::write_all(handover->status_pipe.get(), error.what());
    return 1;
  }
}

config::Settings load_settings_as_user(const config::ConfigSources& sources) {
  config::Settings settings =
      config::build(sources.get_effective_assignments(), config::Machine::measure());
  if (!settings.user.empty() && ::geteuid() == 0) {
    os::User::find_by_name(settings.user).switch_process_user();
  }
  return settings;
}

std::vector<std::string> check_config(const config::ConfigSources& sources) {
  const config::Settings settings =
      config::build(sources.get_effective_assignments(), config::Machine::measure());
  if (!settings.user.empty()) os::User::find_by_name(settings.user);
  const std::string user = ::geteuid() == 0 ? settings.user : "";
  const auto certificates = load_files_as_user(sources, settings, user);
  for (const auto& [files, key] : certificates.certified_keys) key->require_unexpired();
  if (!settings.access_log.empty()) os::check_log_destination(settings.access_log);
  std::ranges::for_each(settings.site_access_logs, os::check_log_destination);
  os::check_log_destination(settings.error_log);
  std::vector<std::string> warnings =
      config::list_warnings(sources.get_effective_assignments(), settings);
  std::ranges::move(acme::list_warnings(settings, !user.empty()), std::back_inserter(warnings));
  return warnings;
}

}  // namespace prws::daemon
