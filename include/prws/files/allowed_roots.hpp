#pragma once

#include <map>
#include <string>
#include <vector>

#include "prws/files/path_resolver.hpp"
#include "prws/routing/router.hpp"

namespace prws::files {

using PolicyList = std::vector<std::shared_ptr<const routing::Policy>>;

// The directories that a site may serve from, as resolved during one load.
class AllowedRoots {
 public:
  AllowedRoots(const routing::VirtualHost& site, PathResolver& resolver)
      : site_(site), resolver_(resolver) {}

  // Resolves the root, a mount or a symlink target of the site.
  const ResolvedPath& resolve_root(const std::string& configured_path);

  // Resolves one segment of a URL path. If it leads outside the allowed roots, the error is EXDEV,
  // whether or not the target exists.
  ResolvedPath resolve_segment(const ResolvedPath& directory, std::string_view name);

  // The original that `file` would be the precompressed file of, if there is one.
  std::optional<ResolvedPath> find_original(const ResolvedPath& file);

  // The policies with access rules for `url_paths`, and for every other URL path of `target`.
  PolicyList find_access_policies(std::vector<std::string> url_paths, const ResolvedPath* target);

 private:
  bool contains_path(const std::string& path);
  bool has_own_access_rule(const std::string& alias, const std::string& url_path) const;

  const routing::VirtualHost& site_;
  PathResolver& resolver_;
  std::map<std::string, ResolvedPath> roots_;
};

// Whether a client that passes the access rules of `passed` also passes those of `required`.
bool includes_access_rules(const PolicyList& passed, const PolicyList& required);

}  // namespace prws::files
