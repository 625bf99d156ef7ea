#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "prws/routing/virtual_host.hpp"

namespace prws::routing {

class PasswordFile;

// Which handler serves a request.
enum class HandlerKind : std::uint8_t { static_file, proxy };

struct Route {
  const VirtualHost* host = nullptr;
  HandlerKind handler = HandlerKind::static_file;
  std::shared_ptr<const Policy> policy = {};  // only for `proxy`
};

// Selects the virtual host and the handler for a request. Immutable and thread-safe.
class Router {
 public:
  // The default site is the one with the host "*", or else the first. `config_files` are absolute
  // paths. `challenge_directory` has the http-01 responses of the sites that use ACME.
  explicit Router(std::vector<VirtualHostConfig> configs,
                  const std::vector<std::string>& config_files = {},
                  const std::string& challenge_directory = "");

  // `path` is normalised.
  Route find_route(std::string_view host, std::string_view path) const {
    const VirtualHost& site = find_by_host(host);
    if (site.has_single_route()) [[likely]]
      return {&site};
    if (site.uses_acme && path.starts_with(acme_challenge_prefix)) return {challenge_site_.get()};
    if (!site.has_upstream()) return {&site};
    std::shared_ptr<const Policy> policy = site.find_policy(path);
    if (!policy->upstream.is_enabled()) return {&site};
    return {&site, HandlerKind::proxy, std::move(policy)};
  }

  const VirtualHost& find_by_host(std::string_view host) const {
    return sites_.size() == 1 ? *default_site_ : match_host(host);
  }

  bool has_request_rules() const { return has_request_rules_; }  // on any site

  // These return null for an id that a reload has removed.
  const VirtualHost* find_by_id(std::uint64_t id) const;
  const std::string* find_password_file(std::uint64_t id) const;

  // Absolute paths of the private keys, password files and config files, which are never served.
  const std::vector<std::string>& get_secret_files() const { return secret_files_; }

  const std::vector<std::unique_ptr<VirtualHost>>& get_sites() const { return sites_; }

 private:
  struct TransparentHash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  const VirtualHost& match_host(std::string_view host) const;

  std::vector<std::unique_ptr<VirtualHost>> sites_;
  bool has_request_rules_ = false;
  const VirtualHost* default_site_ = nullptr;
  std::unique_ptr<VirtualHost> challenge_site_;  // null unless a site uses ACME
  std::unordered_map<std::string, const VirtualHost*, TransparentHash, std::equal_to<>> by_host_;
  std::unordered_map<std::uint64_t, const VirtualHost*> by_id_;
  std::unordered_map<std::uint64_t, std::shared_ptr<PasswordFile>> password_files_;
  std::vector<std::string> secret_files_;
};

}  // namespace prws::routing
