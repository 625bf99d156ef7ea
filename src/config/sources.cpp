#include "prws/config/sources.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "prws/config/effective_settings.hpp"
#include "prws/config/environment.hpp"
#include "prws/config/includes.hpp"

namespace prws::config {
namespace {

bool needs_restart(const Assignment& assignment) {
  const auto path = find_option_path(assignment.key);
  return path && path->option->needs_restart;
}

Assignments select_restart_assignments(const Assignments& assignments) {
  Assignments result;
  std::ranges::copy_if(assignments, std::back_inserter(result), needs_restart);
  return result;
}

bool has_tls_listener(const Assignments& assignments) {
  const auto last = std::find_if(
      assignments.rbegin(), assignments.rend(),
      [](const auto& assignment) { return join_key_parts(assignment.key) == "tls.listen"; });
  return last != assignments.rend() && !last->values.empty();
}

// By canonical key.
std::map<Key, std::vector<std::string>> index_values(const Assignments& assignments) {
  std::map<Key, std::vector<std::string>> values;
  for (const Assignment& assignment : assignments) {
    if (const auto path = find_option_path(assignment.key)) {
      values.try_emplace(path->to_canonical_key(), assignment.values);
    }
  }
  return values;
}

// The error message includes the key.
OptionPath resolve_live_key(const Key& key) {
  try {
    return resolve_option_path(key);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", format_key(key), error.what()));
  }
}

void reject_include(const Assignment& assignment) {
  if (is_include(assignment)) throw Error("include: this key can be set only in a config file");
}

}  // namespace

ConfigSources::ConfigSources(std::string file, Assignments flags,
                             std::vector<LiveChange> live_changes)
    : file_(std::move(file)), flags_(std::move(flags)), live_changes_(std::move(live_changes)) {
  std::ranges::for_each(flags_, reject_include);
  read_file();
  startup_assignments_ = select_restart_assignments(get_written_assignments());
}

Assignments ConfigSources::get_written_assignments() const {
  Assignments result = file_assignments_;
  result.insert(result.end(), flags_.begin(), flags_.end());
  for (const LiveChange& change : live_changes_) result.push_back(change.assignment);
  return result;
}

Assignments ConfigSources::get_effective_assignments() const {
  Assignments result = get_written_assignments();
  std::erase_if(result, needs_restart);
  result.insert(result.begin(), startup_assignments_.begin(), startup_assignments_.end());
  return result;
}

std::vector<std::string> ConfigSources::list_included_files() const {
  const auto include = std::ranges::find_if(file_assignments_, is_include);
  return include != file_assignments_.end() ? include->values : std::vector<std::string>();
}

ConfigSources ConfigSources::copy_without_secrets() const {
  ConfigSources copy = *this;
  std::ranges::for_each(copy.file_assignments_, mask_upstream_secrets);
  std::ranges::for_each(copy.flags_, mask_upstream_secrets);
  std::ranges::for_each(copy.live_changes_, mask_upstream_secrets, &LiveChange::assignment);
  return copy;
}

void ConfigSources::read_file() {
  if (!file_.empty()) file_assignments_ = read_config_files(file_);
  if (live_changes_.empty()) return;
  auto file_values = index_values(file_assignments_);
  std::erase_if(live_changes_, [&](const LiveChange& change) {
    return file_values[change.assignment.key] != change.in_file;
  });
}

void ConfigSources::reload_file() {
  read_file();
  // Certificates and https_redirect depend on the listeners, so the rest cannot be applied alone.
  const bool had_tls = has_tls_listener(startup_assignments_);
  if (has_tls_listener(get_written_assignments()) != had_tls) {
    throw Error(fmt::format("{} tls.listen needs an upgrade (`prws ctl upgrade`) or a restart",
                            had_tls ? "removing" : "adding"));
  }
}

std::vector<std::string> ConfigSources::list_keys_needing_restart() const {
  std::map<std::string, std::string> running_values;
  for (const EffectiveSetting& setting : list_effective_settings(startup_assignments_)) {
    running_values[setting.key] = setting.value;
  }
  std::vector<std::string> keys;
  for (const EffectiveSetting& written :
       list_effective_settings(select_restart_assignments(get_written_assignments()))) {
    if (running_values[written.key] != written.value) keys.push_back(written.key);
  }
  return keys;
}

std::string ConfigSources::set(Assignment assignment) {
  reject_include(assignment);
  const OptionPath path = resolve_live_key(assignment.key);
  assignment.key = path.to_canonical_key();
  assignment.directory.clear();  // the server does not know the operator's working directory
  std::string key = format_key(assignment.key);
  if (path.option->needs_restart) {
    throw Error(key + " needs a restart: change it in the file, then upgrade or restart");
  }
  std::erase_if(live_changes_,
                [&](const LiveChange& change) { return change.assignment.key == assignment.key; });
  live_changes_.push_back({assignment, index_values(file_assignments_)[assignment.key]});
  return key;
}

void ConfigSources::reset(std::string_view key) {
  if (key.empty()) return live_changes_.clear();
  const Key canonical_key = resolve_live_key(parse_key(key)).to_canonical_key();
  std::erase_if(live_changes_,
                [&](const LiveChange& change) { return change.assignment.key == canonical_key; });
}

}  // namespace prws::config
