#include "prws/config/effective_settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "prws/os/timeout.hpp"

namespace prws::config {

void visit_assignments(const Assignments& assignments,
                       const std::function<void(const Assignment&, const OptionPath&)>& visit) {
  constexpr std::size_t max_error_count = 20;
  std::vector<std::string> errors;
  for (const Assignment& assignment : assignments) {
    os::report_progress(assignment.config_file);
    try {
      visit(assignment, resolve_option_path(assignment.key));
    } catch (const std::runtime_error& error) {
      if (errors.size() == max_error_count) {
        errors.push_back(fmt::format("stopped after {} errors", max_error_count));
        break;
      }
      errors.push_back(format_diagnostic(assignment, error.what()));
    }
  }
  if (!errors.empty()) throw Error(fmt::to_string(fmt::join(errors, "\n")));
}

Assignments prepend_defaults(const Assignments& assignments) {
  Assignments result;
  for (const Option& option : get_options()) {
    if (option.default_value.empty()) continue;
    result.push_back(make_assignment(option.key, option.default_value, "default"));
  }
  result.insert(result.end(), assignments.begin(), assignments.end());
  return result;
}

Assignments remove_overridden(const Assignments& assignments) {
  Assignments result;
  std::map<Key, std::size_t> indexes;
  visit_assignments(assignments, [&](Assignment assignment, const OptionPath& path) {
    assignment.key = path.to_canonical_key();
    const auto [index, is_new] = indexes.try_emplace(assignment.key, result.size());
    (is_new ? result.emplace_back() : result[index->second]) = std::move(assignment);
  });
  return result;
}

bool have_same_sites(const Assignments& left, const Assignments& right) {
  const auto remove_server_options = [](Assignments assignments) {
    std::erase_if(assignments, [](const Assignment& assignment) {
      return resolve_option_path(assignment.key).option->scope == Scope::server;
    });
    return assignments;
  };
  return remove_server_options(left) == remove_server_options(right);
}

std::vector<EffectiveSetting> list_effective_settings(const Assignments& assignments) {
  std::vector<EffectiveSetting> settings;
  for (const Assignment& assignment : remove_overridden(prepend_defaults(assignments))) {
    const bool is_list = resolve_option_path(assignment.key).option->is_list;
    settings.push_back(
        {format_key(assignment.key), format_value(assignment, is_list), assignment.origin});
  }
  return settings;
}

}  // namespace prws::config
