#include "prws/routing/router.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "prws/routing/password_file.hpp"
#include "prws/util/hash.hpp"
#include "prws/util/text.hpp"

namespace prws::routing {
namespace {

// It inherits no option, so no redirect, access rule or upstream applies to a challenge.
std::unique_ptr<VirtualHost> create_challenge_site(const std::string& directory) {
  VirtualHostConfig config;
  config.name = std::string(1, '\0');  // so that its id differs from that of any configured site
  config.mounts.emplace(acme_challenge_prefix.substr(0, acme_challenge_prefix.size() - 1),
                        directory);
  return std::make_unique<VirtualHost>(std::move(config));
}

}  // namespace

Router::Router(std::vector<VirtualHostConfig> configs, const std::vector<std::string>& config_files,
               const std::string& challenge_directory) {
  std::set<std::string> secret_files(config_files.begin(), config_files.end());
  for (VirtualHostConfig& config : configs) {
    const auto& site = *sites_.emplace_back(std::make_unique<VirtualHost>(std::move(config)));
    by_id_.emplace(site.id, &site);
    if (site.uses_acme && !challenge_site_) {
      challenge_site_ = create_challenge_site(challenge_directory);
      by_id_.emplace(challenge_site_->id, challenge_site_.get());
    }
    has_request_rules_ |= site.has_request_rules();
    for (const std::string& host : site.hosts) {
      if (host == "*" || default_site_ == nullptr) default_site_ = &site;
      by_host_.emplace(host.starts_with("*.") ? host.substr(1) : host, &site);
    }
    for (const auto& files : site.list_certificate_files()) secret_files.insert(files.key);
    for (const AccessRule& access_rule : site.get_access_rules()) {
      const std::string& path = access_rule.password_file;
      if (path.empty()) continue;
      secret_files.insert(path);
      auto& file = password_files_[util::hash_text(path)];
      if (!file) file = PasswordFile::get_instance(path);
    }
  }
  secret_files_.assign(secret_files.begin(), secret_files.end());
}

// For a.b.example, tries "a.b.example", then ".b.example", then ".example".
const VirtualHost& Router::match_host(std::string_view host) const {
  std::array<char, 255> buffer;
  if (host.ends_with('.')) host.remove_suffix(1);
  if (host.size() > buffer.size()) return *default_site_;
  std::ranges::transform(host, buffer.data(), util::to_lower);
  for (std::string_view name(buffer.data(), host.size()); !name.empty();
       name.remove_prefix(std::min(name.find('.', 1), name.size()))) {
    if (const auto found = by_host_.find(name); found != by_host_.end()) return *found->second;
  }
  return *default_site_;
}

const VirtualHost* Router::find_by_id(std::uint64_t id) const {
  const auto found = by_id_.find(id);
  return found != by_id_.end() ? found->second : nullptr;
}

const std::string* Router::find_password_file(std::uint64_t id) const {
  const auto found = password_files_.find(id);
  return found != password_files_.end() ? &found->second->get_path() : nullptr;
}

}  // namespace prws::routing
