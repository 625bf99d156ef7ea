#include "prws/files/allowed_roots.hpp"

#include <algorithm>
#include <cerrno>

#include "prws/http/codings.hpp"
#include "prws/util/text.hpp"

namespace prws::files {
namespace {

bool is_within(const std::string& path, const ResolvedPath& directory) {
  return directory.is_directory() && path.starts_with(directory.directory->path);
}

bool is_permanent(int error) { return is_not_found(error) || error == EACCES || error == ELOOP; }

std::string remove_suffix(const std::string& text, std::string_view suffix) {
  return text.ends_with(suffix) ? text.substr(0, text.size() - suffix.size()) : text;
}

std::string remove_coding_suffix(const std::string& name) {
  for (const http::CodingNames& coding : std::span(http::codings).subspan(1)) {
    if (name.ends_with(coding.suffix)) return remove_suffix(name, coding.suffix);
  }
  return name;
}

}  // namespace

const ResolvedPath& AllowedRoots::resolve_root(const std::string& configured_path) {
  const auto [position, is_new] = roots_.try_emplace(configured_path);
  // A site that only redirects has an empty root, which must not resolve to "/".
  if (is_new) {
    position->second = configured_path.empty()
                           ? ResolvedPath{{}, {}, {}, ENOENT}
                           : resolver_.find_configured_path(configured_path + "/");
  }
  return position->second;
}

ResolvedPath AllowedRoots::resolve_segment(const ResolvedPath& directory, std::string_view name) {
  ResolvedPath target = resolver_.find(directory.directory, name);
  if (target.directory == directory.directory || contains_path(target.get_path())) return target;
  target.error = EXDEV;
  // A root that is temporarily unreadable might contain it.
  for (const auto& [configured_path, root] : roots_) {
    if (root.error != 0 && !is_permanent(root.error)) target.error = root.error;
  }
  return target;
}

std::optional<ResolvedPath> AllowedRoots::find_original(const ResolvedPath& file) {
  const std::string name = remove_coding_suffix(file.name);
  if (name == file.name || name.empty()) return std::nullopt;
  ResolvedPath original = resolver_.find(file.directory, name);
  if (is_not_found(original.error) || original.is_directory()) return std::nullopt;
  return original;
}

bool AllowedRoots::contains_path(const std::string& path) {
  const auto is_in_root = [&](const std::string& root) {
    return is_within(path, resolve_root(root));
  };
  // Resolved roots come first, so that a slow mount is accessed only if necessary.
  return std::ranges::any_of(roots_, [&](auto& root) { return is_within(path, root.second); }) ||
         is_in_root(site_.root) || std::ranges::any_of(site_.symlink_targets, is_in_root) ||
         std::ranges::any_of(site_.mounts, [&](auto& mount) { return is_in_root(mount.second); });
}

// Whether a rule that does not match `url_path` restricts `alias`. A rule that matches both has
// been applied to `url_path` already, where a later rule may have lifted it on purpose.
bool AllowedRoots::has_own_access_rule(const std::string& alias,
                                       const std::string& url_path) const {
  const auto restricts_alias = [&](const routing::PathRule& rule) {
    if (!rule.matches(alias) || rule.matches(url_path)) return false;
    routing::PathOptions options;
    rule.apply_to(options);
    return !options.access_rule.is_open();
  };
  return alias != url_path && std::ranges::any_of(site_.rule_sets, [&](const auto& rule_set) {
           return std::ranges::any_of(rule_set->rules, restricts_alias);
         });
}

PolicyList AllowedRoots::find_access_policies(std::vector<std::string> url_paths,
                                              const ResolvedPath* target) {
  if (site_.get_access_rules().empty()) return {};
  if (target != nullptr) {
    const std::string path = target->get_path();
    const auto add_url_path = [&](const std::string& prefix, const ResolvedPath& root) {
      if (!is_within(path, root)) return;
      url_paths.push_back(prefix + path.substr(root.get_path().size() - 1));
    };
    add_url_path("", resolve_root(site_.root));
    for (const auto& [prefix, root] : site_.mounts) add_url_path(prefix, resolve_root(root));
  }

  PolicyList policies;
  const auto add_policy = [&](const std::string& url_path) {
    auto policy = site_.find_policy(url_path);
    if (!policy->access_rule.is_open() && !includes_access_rules(policies, {policy})) {
      policies.push_back(std::move(policy));
    }
  };
  const bool is_precompressed = target != nullptr && target->is_file() && find_original(*target);
  for (const std::string& url_path : url_paths) {
    add_policy(url_path);
    const std::string original = remove_coding_suffix(url_path);
    if (is_precompressed) add_policy(original);
    std::vector<std::string> aliases{original, remove_suffix(original, ".html")};
    if (resolver_.has_seen_name_folding()) {
      aliases.push_back(util::to_lowercase(aliases[0]));
      aliases.push_back(util::to_lowercase(aliases[1]));
    }
    for (const std::string& alias : aliases) {
      if (has_own_access_rule(alias, url_path)) add_policy(alias);
    }
  }
  return policies;
}

bool includes_access_rules(const PolicyList& passed, const PolicyList& required) {
  return std::ranges::all_of(required, [&](const auto& policy) {
    return std::ranges::any_of(
        passed, [&](const auto& other) { return other->access_rule == policy->access_rule; });
  });
}

}  // namespace prws::files
