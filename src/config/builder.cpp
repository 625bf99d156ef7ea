#include "prws/config/builder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "prws/config/environment.hpp"
#include "prws/config/http_types.hpp"
#include "prws/config/site_builder.hpp"
#include "prws/os/file.hpp"
#include "prws/os/timeout.hpp"

namespace prws::config {
namespace {

void check_listeners(const Settings& settings) {
  const std::vector<net::Address> listeners = settings.get_all_listeners();
  if (listeners.empty() || listeners.size() > max_listeners) {
    throw Error(fmt::format("listen: expected 1 to {} addresses", max_listeners));
  }
  std::vector<net::Address> bound = settings.metrics_listen;
  for (const net::Address& address : listeners) {
    if (std::ranges::any_of(bound, std::bind_front(&net::Address::conflicts_with, address))) {
      throw Error(fmt::format(
          "{} conflicts with another address in `listen`, `tls.listen` or `metrics.listen`",
          address.to_string()));
    }
    bound.push_back(address);
  }
  for (const net::Address& address : settings.proxy_protocol) {
    if (std::ranges::count(listeners, address) == 0) {
      throw Error(fmt::format("proxy.protocol: {} is not in `listen` or `tls.listen`",
                              address.to_string()));
    }
  }
}

std::string get_pattern_directory(const std::string& pattern) {
  std::string directory = pattern.substr(0, pattern.find_last_not_of('*') + 1);
  if (!directory.starts_with('/') || directory.find_first_of("*?[") != std::string::npos ||
      (directory != pattern && !directory.ends_with('/'))) {
    throw Error(
        R"(`true` needs a table like [paths."/api/*"]; otherwise give the prefix, like "/api")");
  }
  return directory;
}

class SettingsBuilder {
 public:
  void add_assignment(Assignment assignment, const OptionPath& path) {
    check_variables(assignment);
    if (path.option->key == "https_redirect" &&
        types::https_port().parse_single(assignment) == first_tls_port) {
      if (settings_.tls_listen.empty()) {
        throw Error(
            "`true` needs a tls.listen; behind a proxy that terminates TLS, give its port, like "
            "443");
      }
      assignment.values = {std::to_string(settings_.tls_listen[0].port)};
    }
    if (path.option->key == "upstream.strip_prefix" && assignment.values.size() == 1 &&
        parse_boolean(assignment.values[0]) == true) {
      assignment.values = {get_pattern_directory(path.pattern)};
    }
    if (path.option->key == "log.access" && path.option->scope == Scope::path) {
      const std::string file =
          types::file_path({"off", "stdout", "stderr"}).parse_single(assignment);
      if (!file.empty()) settings_.site_access_logs.insert(file);
    }
    has_explicit_listen_ |= path.option->key == "listen" && assignment.origin != "default";
    if (config_file_.empty()) config_file_ = assignment.config_file;
    AnySetter setter = path.option->make_setter(assignment, path.member);
    if (path.option->scope == Scope::server) {
      std::get<Setter<Settings>>(setter)(settings_);
    } else {
      sites_.add_setter(path, std::move(setter), assignment.origin);
    }
  }

  Settings build_settings() {
    const bool has_tls = !settings_.tls_listen.empty();
    if (has_tls && !has_explicit_listen_) settings_.listen.clear();
    check_listeners(settings_);
    std::vector<std::string> config_files = settings_.included_files;
    if (!config_file_.empty()) config_files.push_back(config_file_);
    settings_.sites = std::make_shared<const routing::Router>(
        sites_.build_sites(settings_), config_files, settings_.get_http_challenge_directory());
    return std::move(settings_);
  }

 private:
  Settings settings_;
  SiteBuilder sites_;
  bool has_explicit_listen_ = false;
  std::string config_file_;
};

void check_directory(const std::string& directory) {
  os::report_progress(directory);
  const auto info = os::stat_file(directory);
  if (!info && errno == ENOENT) throw Error(directory + " does not exist");
  if (info && !info->is_directory()) throw Error(directory + " is not a directory");
  if (!info || !os::stat_file(directory + "/.")) {
    throw Error(fmt::format("cannot access {}: {}", directory, os::describe_errno(errno)));
  }
}

}  // namespace

Settings build(const Assignments& assignments, const Machine& machine) {
  Assignments ordered = prepend_defaults(assignments);
  // The server's options come first, because a site's options may depend on them.
  std::ranges::stable_partition(ordered, [](const Assignment& assignment) {
    const auto path = find_option_path(assignment.key);
    return !path || path->option->scope == Scope::server;
  });
  SettingsBuilder builder;
  visit_assignments(ordered, std::bind_front(&SettingsBuilder::add_assignment, &builder));
  Settings settings = builder.build_settings();
  resolve_auto_values(settings, machine);
  return settings;
}

std::string get_admin_socket(const Assignments& assignments) {
  Settings settings;
  visit_assignments(
      prepend_defaults(assignments), [&](const Assignment& assignment, const OptionPath& path) {
        if (path.option->key != "admin.socket") return;
        check_variables(assignment);
        std::get<Setter<Settings>>(path.option->make_setter(assignment, ""))(settings);
      });
  return settings.admin_socket;
}

void check_files(const Assignments& assignments) {
  std::set<std::string> checked_files;
  visit_assignments(remove_overridden(assignments),
                    [&](const Assignment& assignment, const OptionPath& path) {
                      const std::string& key = path.option->key;
                      if (key == "root" || key == "mounts")
                        check_directory(types::file_path().parse_single(assignment));
                      if (key != "auth.file" && key != "upstream.ca_file") return;
                      const std::string file = types::file_path({"off"}).parse_single(assignment);
                      if (file.empty() || !checked_files.insert(file).second) return;
                      os::report_progress(file);
                      os::read_file(file);
                    });
}

}  // namespace prws::config
