#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "prws/config/assignment.hpp"
#include "prws/config/settings.hpp"

namespace prws::config {

// Stores a parsed value in its field of Target.
template <class Target>
using Setter = std::function<void(Target&)>;

// The alternatives are in the order of Scope.
using AnySetter = std::variant<Setter<Settings>, Setter<routing::VirtualHostConfig>,
                               Setter<routing::PathOptions>>;

enum class Scope {
  server,
  site,  // at the top level for the default site, or under [sites.NAME]
  path   // the same, or under [paths."PATTERN"] in either of those
};

// A row of the option table, which drives parsing, error messages, `prws config` and the reference.
struct Option {
  std::string key;
  std::string member;         // for a table, the placeholder for a member's name: headers.NAME
  std::string default_value;  // the default value in the syntax of --set; empty if there is none
  std::string help;
  std::string type;
  Scope scope{};
  bool is_list = false;  // a single value is printed as a list too
  bool needs_restart = false;

  // Parses and validates a value. Throws Error.
  std::function<AnySetter(const Assignment&, const std::string& member)> make_setter;

  std::string get_full_key() const { return member.empty() ? key : key + "." + member; }
};

const std::vector<Option>& get_options();

}  // namespace prws::config
