#include "prws/admin/upstream_commands.hpp"

#include <cmath>

#include "prws/telemetry/error_log.hpp"
#include "prws/util/text.hpp"

namespace prws::admin {
namespace {

Json list_servers(const std::vector<upstream::ServerReport>& servers) {
  Json rows = Json::array();
  for (const upstream::ServerReport& server : servers) {
    rows.push_back({{"url", server.url},
                    {"address", server.address},
                    {"state", server.state},
                    {"active", server.active_count},
                    {"idle", server.idle_count},
                    {"requests", server.request_count},
                    {"failures", server.failure_count},
                    {"latency_ms", std::round(to_seconds(server.latency) * 1e5) / 100},
                    {"last_error", server.last_error}});
  }
  return rows;
}

}  // namespace

// As a live change, the list outlives a reload and an upgrade.
Json run_upstreams(Control& control, std::string_view arguments) {
  const std::vector<upstream::ServerReport> servers = control.get_stats().upstreams;
  if (arguments.empty()) return list_servers(servers);
  const std::string_view action = util::take_until(arguments, ' ');
  const std::string name(util::trim_whitespace(arguments));
  if ((action != "disable" && action != "enable") || name.empty())
    throw std::runtime_error("usage: upstreams [disable SERVER | enable SERVER]");

  std::vector<std::string> disabled = control.get_settings().disabled_upstreams;
  bool is_known = std::erase(disabled, name) > 0;
  for (const upstream::ServerReport& server : servers) {
    if (server.url != name && server.address != name) continue;
    is_known = true;
    if (action == "disable") continue;
    std::erase(disabled, server.address);
    std::erase(disabled, server.url);
  }
  if (!is_known) {
    throw std::runtime_error(fmt::format("{} is not a URL or an address that `upstreams` lists",
                                         telemetry::escape_control_characters(name)));
  }
  if (action == "disable") disabled.push_back(name);
  control.change_settings([&](config::ConfigSources& sources) {
    sources.set({{"upstream", "disabled"}, disabled, "set", ""});
  });
  std::string message = fmt::format("upstream {} is {}d", name, action);
  telemetry::log(telemetry::Level::info, message);
  return message;
}

}  // namespace prws::admin
