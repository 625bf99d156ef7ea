#pragma once

#include <atomic>
#include <compare>
#include <forward_list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "prws/routing/path_rule.hpp"
#include "prws/routing/policy.hpp"
#include "prws/routing/rewrite.hpp"

namespace prws::routing {

struct Redirect {
  http::Status status{};
  std::string location;
};

// The two paths are equal if one file holds both the chain and the key.
struct CertificateFiles {
  std::string certificate;
  std::string key;

  auto operator<=>(const CertificateFiles&) const = default;
};

// The options of one site. The option table describes them.
struct VirtualHostConfig {
  std::optional<Redirect> find_redirect(const std::string& path) const;

  // Whether that is so for any path.
  bool uses_upstream() const;
  bool uses_php() const;
  bool uses_fixed_response() const;

  // Pairs `tls_certs` with `tls_keys` by index.
  std::vector<CertificateFiles> list_certificate_files() const;

  std::string name;
  std::vector<std::string> hosts;
  std::string root;
  std::map<std::string, std::string> mounts;  // the keys are URL prefixes with no trailing slash
  std::vector<std::string> symlink_targets;
  std::map<std::string, Redirect> redirects;
  std::vector<std::shared_ptr<const RewriteRule>> rewrite_rules;
  std::vector<std::string> tls_certs;
  std::vector<std::string> tls_keys;  // empty, or one for each of `tls_certs`
  bool uses_acme = false;             // `tls_certs` is then inherited, or empty
  PathOptions path_defaults;          // for paths that no rule matches
  std::vector<std::shared_ptr<const PathRuleSet>> rule_sets;  // later sets take precedence
};

// Immutable and thread-safe. Unless the site has an upstream or request rules, paths are matched
// only when a file is loaded, so rules add no cost to a cache hit.
class VirtualHost : public VirtualHostConfig {
 public:
  explicit VirtualHost(VirtualHostConfig config);

  // Returns the URL prefix and the directory that serve `path`.
  std::pair<std::string, std::string> find_mount(const std::string& path) const;

  // Merges the rules that match any of `paths`, which are the URL paths of one resource.
  std::shared_ptr<const Policy> find_policy(std::span<const std::string> paths) const;

  // For one path. It takes no lock, and allocates nothing, once it has seen the same rules match.
  std::shared_ptr<const Policy> find_policy(std::string_view path, bool ignores_case = false) const;

  // A policy for each group of upstream servers that the config defines.
  std::vector<std::shared_ptr<const Policy>> list_upstream_policies() const;
  bool has_upstream() const { return has_upstream_; }
  bool has_php() const { return has_php_; }

  // True if every path has this site and the static file handler as its route.
  bool has_single_route() const { return has_single_route_; }

  // True if the site has rewrites, or RequestOptions for some path.
  bool has_request_rules() const { return has_request_rules_; }
  const RewriteSet* get_rewrites() const { return rewrites_ ? &*rewrites_ : nullptr; }

  bool has_restrictions() const { return has_restrictions_; }  // for any path

  // Every access rule that applies to some path of the site.
  const std::vector<AccessRule>& get_access_rules() const { return access_rules_; }

  const std::uint64_t id;  // stable across reloads

 private:
  // The policies that have been merged, as a tree: a node adds one rule to those of its parent.
  // Nodes are only added, and are complete before they are linked, so readers need no lock.
  struct PolicyNode {
    const PathRule* rule = nullptr;  // null for the site's defaults
    std::shared_ptr<const Policy> policy;
    const PolicyNode* next_sibling = nullptr;
    mutable std::atomic<const PolicyNode*> first_child = nullptr;
  };

  std::shared_ptr<const Policy> merge_matching_rules(auto matches) const;
  std::shared_ptr<const Policy> build_policy(std::span<const PathRule* const> rules) const;
  const PolicyNode* find_or_add_node(const PolicyNode& parent,
                                     std::span<const PathRule* const> rules) const;

  bool has_upstream_ = false;
  bool has_php_ = false;
  bool has_single_route_ = false;
  bool has_request_rules_ = false;
  bool has_restrictions_ = path_defaults.has_restriction();
  std::optional<RewriteSet> rewrites_;
  std::vector<AccessRule> access_rules_;
  PolicyNode policy_tree_;
  mutable std::mutex mutex_;  // for adding nodes
  mutable std::forward_list<PolicyNode> policy_nodes_;
  mutable std::size_t policy_node_count_ = 0;
};

}  // namespace prws::routing
