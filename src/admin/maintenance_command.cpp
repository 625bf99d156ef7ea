#include "prws/admin/maintenance_command.hpp"

#include <fmt/format.h>

#include "prws/telemetry/error_log.hpp"
#include "prws/util/text.hpp"

namespace prws::admin {
namespace {

std::string get_display_name(const routing::VirtualHost& site) {
  return site.name.empty() ? "default" : site.name;
}

bool is_in_maintenance(const routing::VirtualHost& site) {
  return site.path_defaults.maintenance.is_enabled;
}

// By its name, or one of its hosts.
std::string find_site_name(const routing::Router& router, const std::string& text) {
  for (const auto& site : router.get_sites()) {
    if (site->name == text) return text;
  }
  for (const auto& site : router.get_sites()) {
    if (!site->name.empty() && std::ranges::count(site->hosts, util::to_lowercase(text)) > 0)
      return site->name;
  }
  throw std::runtime_error(fmt::format("there is no [sites] table with the name or host \"{}\"",
                                       telemetry::escape_control_characters(text)));
}

void set_maintenance(config::ConfigSources& sources, const std::string& site_name,
                     bool is_enabled) {
  config::Key key{"maintenance", "enabled"};
  if (!site_name.empty()) key.insert(key.begin(), {"sites", site_name});
  sources.set({std::move(key), {is_enabled ? "true" : "false"}, "set", ""});
}

// A site's own value overrides the top-level one, so those that are live changes are undone.
void set_all_sites(config::ConfigSources& sources, bool is_enabled) {
  std::vector<std::string> site_keys;
  for (const auto& change : sources.get_live_changes()) {
    const config::Key& key = change.assignment.key;
    if (key.size() == 4 && key[0] == "sites" && key[2] == "maintenance" && key[3] == "enabled")
      site_keys.push_back(config::format_key(key));
  }
  for (const std::string& key : site_keys) sources.reset(key);
  set_maintenance(sources, "", is_enabled);
}

}  // namespace

// As a live change, the state outlives a reload and an upgrade.
Json run_maintenance(Control& control, std::string_view arguments) {
  if (arguments.empty()) {
    const config::Settings settings = control.get_settings();
    Json rows = Json::array();
    for (const auto& site : settings.sites->get_sites())
      rows.push_back({{"site", get_display_name(*site)},
                      {"maintenance", is_in_maintenance(*site) ? "on" : "off"}});
    return rows;
  }
  const std::string state = util::to_lowercase(util::take_until(arguments, ' '));
  if (state != "on" && state != "off")
    throw std::runtime_error("usage: maintenance [on|off [SITE]]");
  const bool is_enabled = state == "on";
  const std::string text(util::trim_whitespace(arguments));
  const std::string name = text.empty() ? "" : find_site_name(*control.get_settings().sites, text);
  control.change_settings([&](config::ConfigSources& sources) {
    name.empty() ? set_all_sites(sources, is_enabled) : set_maintenance(sources, name, is_enabled);
  });

  std::string message =
      fmt::format("maintenance is {}{}{}", state, name.empty() ? "" : " for ", name);
  const config::Settings settings = control.get_settings();
  for (const auto& site : settings.sites->get_sites()) {
    if (name.empty() && is_in_maintenance(*site) != is_enabled)
      message += fmt::format("; except for {}, which sets maintenance.enabled itself", site->name);
  }
  telemetry::log(telemetry::Level::info, "{}", message);
  return message;
}

}  // namespace prws::admin
