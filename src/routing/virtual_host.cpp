#include "prws/routing/virtual_host.hpp"

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "prws/http/target.hpp"
#include "prws/util/hash.hpp"

namespace prws::routing {
namespace {

constexpr std::size_t max_cached_policies = 4096;

}  // namespace

std::optional<Redirect> VirtualHostConfig::find_redirect(const std::string& path) const {
  if (const auto exact = redirects.find(path); exact != redirects.end() && !path.ends_with('*')) {
    return exact->second;
  }
  // Try `path` as a directory, and then each of its ancestors.
  for (std::size_t end = path.size() + 1; end > 0 && !redirects.empty();) {
    end = end > path.size() ? path.size() : path.rfind('/', end - 1);
    const auto found = redirects.find(path.substr(0, end) + "/*");
    if (found == redirects.end()) continue;
    Redirect redirect = found->second;
    if (redirect.location.ends_with('*')) {
      redirect.location.pop_back();
      redirect.location += http::encode_path(path.substr(std::min(end + 1, path.size())));
    }
    return redirect;
  }
  return std::nullopt;
}

std::vector<CertificateFiles> VirtualHostConfig::list_certificate_files() const {
  std::vector<CertificateFiles> files;
  files.reserve(tls_certs.size());
  for (std::size_t i = 0; i < tls_certs.size(); ++i) {
    files.push_back({tls_certs[i], tls_keys.empty() ? tls_certs[i] : tls_keys[i]});
  }
  return files;
}

bool VirtualHostConfig::uses_upstream() const {
  return path_defaults.upstream.is_enabled() || std::ranges::any_of(rule_sets, [](const auto& set) {
           return !set->upstream_patterns.empty();
         });
}

bool VirtualHostConfig::uses_php() const {
  return path_defaults.upstream.is_php() || std::ranges::any_of(rule_sets, &PathRuleSet::has_php);
}

bool VirtualHostConfig::uses_fixed_response() const {
  return path_defaults.fixed_response ||
         std::ranges::any_of(rule_sets, &PathRuleSet::has_fixed_response);
}

VirtualHost::VirtualHost(VirtualHostConfig config)
    : VirtualHostConfig(std::move(config)),
      id(util::hash_text(name)),
      has_upstream_(uses_upstream()),
      has_php_(uses_php()),
      has_request_rules_(!rewrite_rules.empty() || !path_defaults.request.is_empty()) {
  if (!rewrite_rules.empty()) rewrites_.emplace(rewrite_rules);
  if (!path_defaults.access_rule.is_open()) access_rules_.push_back(path_defaults.access_rule);
  for (const auto& rule_set : rule_sets) {
    has_restrictions_ |= rule_set->has_restriction;
    has_request_rules_ |= rule_set->has_request_options;
    std::ranges::copy(rule_set->access_rules, std::back_inserter(access_rules_));
  }
  has_single_route_ = !has_upstream_ && !uses_acme;
}

std::pair<std::string, std::string> VirtualHost::find_mount(const std::string& path) const {
  // The longest prefix takes precedence.
  for (std::size_t end = path.size(); !mounts.empty() && end > 0 && end != std::string::npos;
       end = path.rfind('/', end - 1)) {
    if (const auto found = mounts.find(path.substr(0, end)); found != mounts.end()) return *found;
  }
  return {"", root};
}

std::shared_ptr<const Policy> VirtualHost::build_policy(
    std::span<const PathRule* const> rules) const {
  PathOptions options = path_defaults;
  for (const PathRule* rule : rules) rule->apply_to(options);
  return std::make_shared<const Policy>(std::move(options));
}

// Returns the child of `parent` for the last of `rules`, or null if the tree is full.
const VirtualHost::PolicyNode* VirtualHost::find_or_add_node(
    const PolicyNode& parent, std::span<const PathRule* const> rules) const {
  const PathRule* const rule = rules.empty() ? nullptr : rules.back();
  const auto find_child = [&] {
    const PolicyNode* child = parent.first_child;
    while (child != nullptr && child->rule != rule) child = child->next_sibling;
    return child;
  };
  if (const PolicyNode* child = find_child()) return child;

  const std::lock_guard lock(mutex_);
  if (const PolicyNode* child = find_child()) return child;
  if (policy_node_count_ == max_cached_policies) return nullptr;
  std::shared_ptr<const Policy> policy = build_policy(rules);
  PolicyNode& node = policy_nodes_.emplace_front();
  ++policy_node_count_;
  node.rule = rule;
  node.policy = std::move(policy);
  node.next_sibling = parent.first_child;
  return parent.first_child = &node;
}

std::shared_ptr<const Policy> VirtualHost::merge_matching_rules(auto matches) const {
  boost::container::small_vector<const PathRule*, 16> rules;
  const PolicyNode* node = find_or_add_node(policy_tree_, {});
  for (const auto& rule_set : rule_sets) {
    for (const PathRule& rule : rule_set->rules) {
      if (!matches(rule)) continue;
      rules.push_back(&rule);
      if (node != nullptr) node = find_or_add_node(*node, {rules.data(), rules.size()});
    }
  }
  return node != nullptr ? node->policy : build_policy({rules.data(), rules.size()});
}

std::shared_ptr<const Policy> VirtualHost::find_policy(std::span<const std::string> paths) const {
  return merge_matching_rules([&](const PathRule& rule) {
    return std::ranges::any_of(paths, [&](const std::string& path) { return rule.matches(path); });
  });
}

std::shared_ptr<const Policy> VirtualHost::find_policy(std::string_view path,
                                                       bool ignores_case) const {
  return merge_matching_rules(
      [&](const PathRule& rule) { return rule.matches(path, ignores_case); });
}

// A pattern serves as a sample of the paths that it matches.
std::vector<std::shared_ptr<const Policy>> VirtualHost::list_upstream_policies() const {
  if (!has_upstream_) return {};
  std::vector policies{find_policy("/")};
  for (const auto& rule_set : rule_sets) {
    for (const std::string& pattern : rule_set->upstream_patterns)
      policies.push_back(find_policy(pattern));
  }
  std::erase_if(policies, [](const auto& policy) { return !policy->upstream.is_enabled(); });
  return policies;
}

}  // namespace prws::routing
