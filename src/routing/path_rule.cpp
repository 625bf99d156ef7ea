#include "prws/routing/path_rule.hpp"

#include <fnmatch.h>

#include "prws/http/target.hpp"
#include "prws/util/text.hpp"

namespace prws::routing {

// "/a/", "/a/*" and "/a/**" all match the directory, with or without its trailing slash.
PathPattern::PathPattern(const std::string& pattern) {
  const std::size_t last = pattern.find_last_not_of('*');
  const bool is_directory = last != std::string::npos && pattern[last] == '/';
  stem_ = is_directory ? pattern.substr(0, last) : pattern;
  is_literal_ = stem_.find_first_of("*?[\\") == std::string::npos;
}

bool PathPattern::matches(std::string_view path, bool ignores_case) const {
  if (is_literal_) {
    const std::string_view prefix = path.substr(0, stem_.size());
    return (ignores_case ? util::equals_ignore_case(prefix, stem_) : prefix == stem_) &&
           http::is_segment_end(path, stem_.size());
  }
  thread_local std::string terminated;
  terminated = path;
  const int flags = FNM_LEADING_DIR | (ignores_case ? FNM_CASEFOLD : 0);
  return ::fnmatch(stem_.c_str(), terminated.c_str(), flags) == 0;
}

void PathRule::apply_to(PathOptions& options) const {
  for (const auto& setter : setters) setter(options);
  options.patterns.push_back(pattern);
}

PathRuleSet::PathRuleSet(std::vector<PathRule> path_rules) : rules(std::move(path_rules)) {
  for (const PathRule& rule : rules) {
    PathOptions options;
    rule.apply_to(options);
    if (options.upstream.is_enabled() || !options.upstream.health_path.empty())
      upstream_patterns.push_back(rule.pattern);
    has_restriction |= options.has_restriction();
    has_php |= options.upstream.is_php();
    has_request_options |= !options.request.is_empty();
    has_fixed_response |= options.fixed_response.has_value();
    if (!options.access_rule.is_open()) access_rules.push_back(std::move(options.access_rule));
  }
}

}  // namespace prws::routing
