#pragma once

#include <functional>
#include <string>
#include <vector>

#include "prws/routing/policy.hpp"

namespace prws::routing {

// A glob whose * also matches slashes. If it matches a directory, it matches every path under that
// directory.
class PathPattern {
 public:
  explicit PathPattern(const std::string& pattern);

  bool matches(std::string_view path, bool ignores_case) const;

 private:
  std::string stem_;
  bool is_literal_ = false;
};

// One [paths."PATTERN"] table: the options that it sets for the paths that match.
struct PathRule {
  std::string pattern;
  std::vector<std::function<void(PathOptions&)>> setters;
  PathPattern compiled_pattern{pattern};

  bool matches(std::string_view path, bool ignores_case = false) const {
    return compiled_pattern.matches(path, ignores_case);
  }
  void apply_to(PathOptions& options) const;
};

// The rules of one site, or the top-level rules that all sites share. Later rules take precedence.
struct PathRuleSet {
  explicit PathRuleSet(std::vector<PathRule> path_rules);

  std::vector<PathRule> rules;
  std::vector<AccessRule> access_rules;        // one for each rule that restricts access
  std::vector<std::string> upstream_patterns;  // of the rules that define an upstream group
  bool has_php = false;
  bool has_restriction = false;
  bool has_request_options = false;
  bool has_fixed_response = false;
};

}  // namespace prws::routing
