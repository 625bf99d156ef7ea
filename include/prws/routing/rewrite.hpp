#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "prws/http/request_head.hpp"

namespace prws::routing {

// One entry of `rewrites`, compiled.
class RewriteRule;

// `status` is `ok` for an internal rewrite. `target` is percent-encoded, and empty for a rule that
// only removes an earlier one with the same `source`. Throws std::runtime_error.
std::shared_ptr<const RewriteRule> compile_rewrite_rule(const std::string& source,
                                                        http::Status status, std::string target);

struct Rewrite {
  http::Status status{};  // `ok` for an internal rewrite, a redirect's, or an error
  std::string target;     // percent-encoded, and without the request's query
};

// The rules of one site. They are matched together, in time linear in the path. Thread-safe.
class RewriteSet {
 public:
  // A later rule with the same source takes the place of the earlier one.
  explicit RewriteSet(const std::vector<std::shared_ptr<const RewriteRule>>& rules);
  ~RewriteSet();

  // The result of the first rule that matches. `path` is normalised, and `query` has its ?.
  std::optional<Rewrite> find_rewrite(std::string_view path, std::string_view query,
                                      http::Scratch& scratch) const;

 private:
  struct Matcher;

  std::vector<std::shared_ptr<const RewriteRule>> rules_;
  std::unique_ptr<Matcher> matcher_;
};

}  // namespace prws::routing
