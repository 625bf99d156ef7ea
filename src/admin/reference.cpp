#include "prws/admin/reference.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "prws/admin/commands.hpp"
#include "prws/admin/metrics.hpp"
#include "prws/config/options.hpp"

namespace prws::admin {
namespace {

constexpr std::string_view preface = R"(# Reference

`prws reference` generates this page; `scripts/generate` saves it.

A key has the same name in the config file, in `--set` and on the admin socket. Sizes accept KiB, MiB,
GiB and TiB (or K, M, G, T), and kB, MB, GB and TB for powers of 1000. A list with one element may be
written as that value. A relative path is resolved against the main config file's directory, or against the
working directory in `--set`; the admin socket accepts only absolute paths. Any value can come from an
[environment variable](configuration.md#environment-variables). A key marked *Restart* takes effect at a
restart or an upgrade. All other keys can be changed at run time.
)";

// Markdown would interpret the asterisks in patterns as emphasis.
std::string escape_markdown(std::string_view text) {
  std::string result;
  for (const char c : text) result += c == '*' ? "\\*" : std::string(1, c);
  return result;
}

std::string format_option_table(config::Scope scope, std::string_view title,
                                std::string_view introduction) {
  std::string text = fmt::format(
      "\n## {}\n\n{}\n\n| Key | Default | Type | Description |\n| --- | --- | --- | --- |\n", title,
      introduction);
  for (const config::Option& option : config::get_options()) {
    if (option.scope != scope) continue;
    text += fmt::format("| `{}` | {} | {} | {}{} |\n", option.get_full_key(),
                        option.default_value.empty() ? "" : "`" + option.default_value + "`",
                        escape_markdown(option.type), escape_markdown(option.help),
                        option.needs_restart ? " *Restart.*" : "");
  }
  return text;
}

}  // namespace

std::string format_reference() {
  std::string text(preface);
  text += format_option_table(config::Scope::server, "Server options",
                              "These apply to the whole process.");
  text += format_option_table(
      config::Scope::site, "Site options",
      "Set these at the top level of the file, for the default site, or under `[sites.NAME]`.");
  text += format_option_table(
      config::Scope::path, "Path options",
      "Set these with the site options, or under `[paths.\"PATTERN\"]` in either "
      "scope. Named sites inherit\nthose at the top level of the file.");

  text += "\n## Admin commands\n\n| Command | Effect |\n| --- | --- |\n";
  for (const auto& [usage, help] : list_command_help()) {
    text += fmt::format("| `{}` | {} |\n", usage, help);
  }

  text += "\n## Metrics\n\n| Name | Type | Labels | Description |\n| --- | --- | --- | --- |\n";
  for (const Metric& metric : collect_metrics({})) {
    text += fmt::format("| `{}{}` | {} | {} | {} |\n", metric.prefix, metric.name, metric.type,
                        fmt::join(metric.label_names, ", "), metric.help);
  }

  text += "\n## Connection close reasons\n\n| Reason | Description |\n| --- | --- |\n";
  for (const auto& [name, help] : telemetry::close_reasons) {
    text += fmt::format("| `{}` | {} |\n", name, help);
  }

  text += "\n## Upstream errors\n\n| Reason | Description |\n| --- | --- |\n";
  for (const auto& [name, help] : telemetry::upstream_errors) {
    text += fmt::format("| `{}` | {} |\n", name, help);
  }
  return text;
}

}  // namespace prws::admin
