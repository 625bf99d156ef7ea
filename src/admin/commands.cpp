#include "prws/admin/commands.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "prws/admin/certificate_reports.hpp"
#include "prws/admin/explain.hpp"
#include "prws/admin/maintenance_command.hpp"
#include "prws/admin/result_format.hpp"
#include "prws/admin/stats_commands.hpp"
#include "prws/admin/upstream_commands.hpp"
#include "prws/config/builder.hpp"
#include "prws/config/option_path.hpp"
#include "prws/os/timeout.hpp"
#include "prws/util/text.hpp"

namespace prws::admin {
namespace {

using telemetry::Level;

// Removes and returns the first word of `line`. A word ends at whitespace outside quotes.
std::string_view take_word(std::string_view& line) {
  std::size_t end = 0;
  for (bool is_quoted = false;
       end < line.size() && (is_quoted || (line[end] != ' ' && line[end] != '\t')); ++end) {
    is_quoted ^= line[end] == '"';
  }
  const std::string_view word = line.substr(0, end);
  line = util::trim_whitespace(line.substr(end));
  return word;
}

Json run_help(Control& /*control*/, std::string_view /*arguments*/) {
  Json rows;
  for (const auto& [usage, help] : list_command_help()) {
    rows.push_back({{"command", usage}, {"effect", help}});
  }
  return rows;
}

// Returns the settings at or under a key.
Json run_get(Control& control, std::string_view key_text) {
  const config::Key parts = config::parse_key(key_text);
  const auto get_rows_under = [all = config::list_effective_settings(
                                   control.get_sources().get_effective_assignments())](
                                  const std::string& key) {
    Json rows;
    for (const config::EffectiveSetting& setting : all) {
      if (key.empty() || setting.key == key || setting.key.starts_with(key + ".")) {
        rows.push_back({{"key", setting.key}, {"value", setting.value}, {"from", setting.origin}});
      }
    }
    return rows;
  };
  Json rows = get_rows_under(key_text.empty() ? "" : config::format_key(parts));
  if (rows.empty())
    rows =
        get_rows_under(config::format_key(config::resolve_option_path(parts).to_canonical_key()));
  if (rows.empty()) throw std::runtime_error(fmt::format("{} is not set", key_text));
  return rows;
}

Json run_set(Control& control, std::string_view value) {
  const std::string_view key_text = take_word(value);
  if (value.empty()) throw std::runtime_error("usage: set KEY VALUE");
  std::string key;
  control.change_settings([&](config::ConfigSources& sources) {
    key = sources.set(config::make_assignment(key_text, value, "set"));
  });
  std::string message =
      fmt::format("{} = {}", key, run_get(control, key)[0]["value"].get<std::string>());
  telemetry::log(Level::info, "set {}", message);
  return message;
}

Json run_reset(Control& control, std::string_view key) {
  std::size_t reset_count = 0;
  control.change_settings([&](config::ConfigSources& sources) {
    reset_count = sources.get_live_changes().size();
    sources.reset(key);
    reset_count -= sources.get_live_changes().size();
  });
  if (reset_count > 0)
    telemetry::log(Level::info, "reset {}", key.empty() ? "every live change" : key);
  return fmt::format("{} live change{} undone", reset_count, reset_count == 1 ? "" : "s");
}

Json run_changed(Control& control, std::string_view /*arguments*/) {
  Json rows = Json::array();
  for (const Json& row : run_get(control, "")) {
    if (row["from"] == "set") rows.push_back({{"key", row["key"]}, {"value", row["value"]}});
  }
  return rows;
}

Json run_explain(Control& control, std::string_view url) {
  if (url.empty()) throw std::runtime_error("usage: explain URL");
  return os::run_with_timeout([&control, sources = control.get_sources().copy_without_secrets(),
                               explain_request = ExplainRequest{.url = std::string(url)}] {
    return explain(config::build(sources.get_effective_assignments(), config::Machine::measure()),
                   explain_request, &control);
  });
}

Json run_stop(Control& control, std::string_view mode) {
  if (!mode.empty() && mode != "now") throw std::runtime_error("usage: stop [now]");
  control.stop(mode.empty() ? ShutdownMode::graceful : ShutdownMode::immediate);
  return "stopping";
}

struct Command {
  std::string_view name;
  std::string_view arguments;
  std::string_view help;
  Json (*run)(Control&, std::string_view arguments);
};

constexpr auto commands = std::to_array<Command>({
    {"help", "", "List the commands", run_help},
    {"stages", "", "Measure the load of each stage for 250 ms", run_stages},
    {"threads", "", "Count the tasks that each thread has run in each stage", run_threads},
    {"stats", "", "Show the counters since startup", run_stats},
    {"sample", "", "Print the raw statistics that `prws top` displays", run_sample},
    {"get", "[KEY]", "Show the effective settings, or those at or under KEY", run_get},
    {"set", "KEY VALUE", "Change a setting, and return when it has taken effect", run_set},
    {"reset", "[KEY]", "Undo the live change of KEY, or all of them", run_reset},
    {"changed", "", "List the live changes", run_changed},
    {"cache", "[purge [URL]]",
     "Show cache statistics, purge both caches, or purge the cached responses of a URL, a path or "
     "a prefix that ends in *",
     run_cache},
    {"certs", "[renew HOST]",
     "List the certificates with their state and expiry, or order one by ACME now", run_certs},
    {"upstreams", "[disable SERVER] [enable SERVER]",
     "List the upstream servers, or take one out of service or put it back", run_upstreams},
    {"maintenance", "[on [SITE]] [off [SITE]]",
     "List the sites that are in maintenance, or turn it on or off for all or one",
     run_maintenance},
    {"explain", "URL", "Show the response to a URL, and the rules that produce it", run_explain},
    {"reload", "", "Reload the config file, as SIGHUP does",
     [](Control& control, std::string_view) -> Json { return control.reload(); }},
    {"reopen", "", "Reopen the logs, as SIGUSR1 does",
     [](Control& control, std::string_view) -> Json {
       control.reopen_logs();
       return "logs reopened";
     }},
    {"upgrade", "[PROGRAM]",
     "Replace the process with PROGRAM (default: the same path) without downtime",
     [](Control& control, std::string_view program) -> Json {
       return control.upgrade(std::string(program));
     }},
    {"drain", "", "Fail /ready for timeouts.drain_notice, then stop, as SIGTERM does",
     [](Control& control, std::string_view) -> Json {
       control.stop(ShutdownMode::drain);
       return "draining";
     }},
    {"stop", "[now]", "Stop accepting, finish responses in progress (unless `now`), and exit",
     run_stop},
});

Json dispatch_command(Control& control, std::string_view line) {
  const std::string name = util::to_lowercase(take_word(line));
  const auto* const command = std::ranges::find(commands, name, &Command::name);
  if (command == commands.end()) {
    std::vector<std::string> names;
    names.reserve(commands.size());
    for (const Command& known : commands) names.emplace_back(known.name);
    const std::string match =
        name == "restart" ? "upgrade" : config::find_closest_match(name, names);
    throw std::runtime_error(
        fmt::format(R"(unknown command "{}"; {}`help` lists the commands)",
                    telemetry::escape_control_characters(name),
                    match.empty() ? "" : fmt::format(R"(did you mean "{}"? )", match)));
  }
  if (command->arguments.empty() && !line.empty()) {
    throw std::runtime_error(name + " takes no arguments");
  }
  return command->run(control, line);
}

}  // namespace

std::string CommandResult::serialize() const {
  return fmt::format("{} {}\n{}", ok ? "ok" : "error", text.size(), text);
}

CommandResult run_command(Control& control, std::string_view line) {
  constexpr std::string_view flag = "--json";
  line = util::trim_whitespace(line);
  const bool json = line.starts_with(flag) || line.ends_with(flag);
  if (json) {
    line =
        util::trim_whitespace(line.starts_with(flag) ? line.substr(flag.size())
                                                     : line.substr(0, line.size() - flag.size()));
  }
  try {
    const Json result = dispatch_command(control, line);
    return {true, json ? format_json(result.is_string() ? Json{{"message", result}} : result)
                       : format_table(result)};
  } catch (const std::exception& error) {
    return {false, json ? format_json({{"error", error.what()}}) : format_table(error.what())};
  }
}

std::vector<CommandHelp> list_command_help() {
  std::vector<CommandHelp> rows;
  rows.reserve(commands.size());
  for (const Command& command : commands) {
    rows.push_back(
        {std::string(util::trim_whitespace(fmt::format("{} {}", command.name, command.arguments))),
         command.help});
  }
  return rows;
}

}  // namespace prws::admin
