// The Server methods that read and change the settings.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "prws/acme/setup.hpp"
#include "prws/config/builder.hpp"
#include "prws/config/warnings.hpp"
#include "prws/daemon/server.hpp"
#include "prws/os/machine.hpp"
#include "prws/os/timeout.hpp"
#include "prws/telemetry/process_stats.hpp"
#include "prws/telemetry/response_counts.hpp"

namespace prws::daemon {

using telemetry::Level;

config::ConfigSources Server::get_sources() const {
  const std::lock_guard lock(change_mutex_);
  return sources_;
}

config::Settings Server::get_settings() const { return *settings_.get_snapshot(); }

void Server::change_settings(const std::function<void(config::ConfigSources&)>& edit) {
  const std::lock_guard lock(change_mutex_);
  config::ConfigSources sources = sources_;
  edit(sources);
  apply_sources(std::move(sources), false);
}

// Every step that can fail precedes the first change. Logs and returns the config's warnings.
std::vector<std::string> Server::apply_sources(config::ConfigSources sources, bool is_reload) {
  const config::Settings previous = *settings_.get_snapshot();
  const config::Assignments assignments = sources.get_effective_assignments();
  config::Settings settings = config::build(assignments, machine_);
  // A change that leaves the sites alone must work while a disk hangs, and must keep the cache.
  const bool has_same_sites =
      !is_reload && config::have_same_sites(assignments, sources_.get_effective_assignments());
  const bool has_same_logs = !is_reload && settings.access_log == previous.access_log &&
                             settings.site_access_logs == previous.site_access_logs &&
                             settings.error_log == previous.error_log &&
                             settings.log_level == previous.log_level;
  std::optional<CertificateStore::Set> certificates;
  std::vector<std::string> warnings;
  if (has_same_sites) {
    settings.sites = previous.sites;
  } else {
    certificates = os::run_with_timeout([assignments, settings] {
      config::check_files(assignments);
      return CertificateStore::Set::load(settings);
    });
    warnings = os::run_with_timeout(
        [assignments, settings] { return config::list_warnings(assignments, settings); });
    std::ranges::move(os::run_with_timeout([settings] { return acme::list_warnings(settings); }),
                      std::back_inserter(warnings));
  }
  std::optional<Logs::Files> log_files;
  if (!has_same_logs) log_files = os::run_with_timeout([settings] { return Logs::open(settings); });

  pipeline_.apply(settings);
  if (certificates && certificates_) certificates_->replace(*std::move(certificates));
  if (log_files) logs_->switch_to(*log_files);
  settings_.publish(std::move(settings));
  sources_ = std::move(sources);
  telemetry::remove_response_counts([sites = settings_->sites](std::uint64_t site_id) {
    return site_id != telemetry::no_site_id && sites->find_by_id(site_id) == nullptr;
  });
  os::trim_heap();
  for (const std::string& warning : warnings) telemetry::log(Level::warning, warning);
  return warnings;
}

std::string Server::reload() {
  const std::lock_guard lock(change_mutex_);
  const std::size_t previous_change_count = sources_.get_live_changes().size();
  std::vector<std::string> warnings;
  try {
    config::ConfigSources sources = os::run_with_timeout([sources = sources_]() mutable {
      sources.reload_file();
      return sources;
    });
    // The file must also be valid for a restart, which applies the keys that a reload cannot.
    config::build(sources.get_written_assignments(), machine_);
    warnings = apply_sources(std::move(sources), true);
    telemetry::record_reload(true);
  } catch (const std::exception& error) {
    telemetry::record_reload(false);
    telemetry::log(Level::error, "reload failed, keeping the current config: {}", error.what());
    throw;
  }

  std::string message = sources_.get_file_path().empty() ? "reloaded (no config file)"
                                                         : "reloaded " + sources_.get_file_path();
  if (const std::size_t overridden_count =
          previous_change_count - sources_.get_live_changes().size()) {
    message += fmt::format("; the file overrides {} of the live changes", overridden_count);
  }
  const std::vector<std::string> restart_keys = sources_.list_keys_needing_restart();
  if (!restart_keys.empty()) {
    message += fmt::format("; a restart is needed for: {}", fmt::join(restart_keys, ", "));
  }
  telemetry::log(restart_keys.empty() ? Level::info : Level::warning, message);
  for (const std::string& warning : warnings) message += "\nwarning: " + warning;
  return message;
}

void Server::reopen_logs() {
  const std::lock_guard lock(change_mutex_);
  try {
    logs_->switch_to(os::run_with_timeout(
        [settings = *settings_.get_snapshot()] { return Logs::open(settings); }));
  } catch (const std::exception& error) {
    telemetry::log(Level::error, "reopen failed, keeping the current log files: {}", error.what());
    throw;
  }
  telemetry::log(Level::info, "reopened the logs");
}

}  // namespace prws::daemon
