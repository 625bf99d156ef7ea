#include "prws/config/site_builder.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "prws/config/http_types.hpp"

namespace prws::config {
namespace {

// Rules are matched against decoded paths, so "/my%20files" must become "/my files".
std::string normalize_pattern(const std::string& pattern) {
  if (pattern.starts_with('/')) return normalize_url_path(pattern).value_or(pattern);
  const auto path = normalize_url_path("/" + pattern);
  return path && path->starts_with("/*") ? path->substr(1) : pattern;
}

// Follows the redirects as a browser would. A trailing * in `path` serves as a sample file name.
bool is_redirect_loop(const routing::VirtualHostConfig& site, std::string path) {
  constexpr int max_redirect_count = 20;
  for (int count = 0; count < max_redirect_count; ++count) {
    const auto redirect = site.find_redirect(path);
    if (!redirect) return false;
    const std::string& url = redirect->location;
    if (!url.starts_with('/') || url.starts_with("//")) return false;
    const std::string target = url.substr(0, url.find_first_of("?#"));
    path = normalize_url_path(target).value_or(target);
  }
  return true;
}

void check_site(const routing::VirtualHostConfig& site, const std::string& error_prefix) {
  const bool has_other_content =
      site.uses_upstream() || site.uses_fixed_response() || !site.rewrite_rules.empty();
  if (site.root.empty() && !site.redirects.contains("/*") &&
      (site.uses_php() || !has_other_content)) {
    throw Error(error_prefix +
                "no root: set the directory to serve, like root = \"/var/www/html\"");
  }
  for (const auto& [source, redirect] : site.redirects) {
    if (!is_redirect_loop(site, source)) continue;
    throw Error(fmt::format("{}the redirect from {} to {} causes a redirect loop", error_prefix,
                            source, redirect.location));
  }
}

}  // namespace

routing::PathRule& SiteBuilder::Section::get_rule(const std::string& pattern) {
  if (pattern.empty()) return defaults;
  const auto [index, is_new] = rule_indexes.try_emplace(normalize_pattern(pattern), rules.size());
  if (is_new) rules.push_back({index->first, {}});
  return rules[index->second];
}

void SiteBuilder::add_setter(const OptionPath& path, AnySetter setter, const std::string& origin) {
  const auto [index, is_new] = section_indexes_.try_emplace(path.site, sections_.size());
  if (is_new) {
    sections_.push_back(
        {path.site.empty() ? "" : fmt::format("{}: sites.{}: ", origin, path.site)});
    sections_.back().config.name = path.site;
  }
  Section& section = sections_[index->second];
  if (path.option->scope == Scope::site) {
    std::get<Setter<routing::VirtualHostConfig>>(setter)(section.config);
    return;
  }
  auto& setters = section.get_rule(path.pattern).setters;
  // Cache-Control overrides an inherited `immutable`, but not one in its own table.
  if (path.option->key == "headers" &&
      http::normalize_header_name(path.member) == "Cache-Control") {
    setters.emplace(setters.begin(),
                    [](routing::PathOptions& target) { target.immutable = false; });
  }
  // A burst belongs to the rate of its own table, or to an inherited one.
  if (path.option->key == "clients.max_rate")
    setters.emplace(setters.begin(),
                    [](routing::PathOptions& target) { target.request.burst = automatic; });
  setters.push_back(std::get<Setter<routing::PathOptions>>(std::move(setter)));
}

std::vector<routing::VirtualHostConfig> SiteBuilder::build_sites(const Settings& settings) {
  const bool include_top_level = has_top_level_site();
  if (settings.acme.agree_tos) select_acme_sites();
  assign_certificates(settings);

  Section& top_level = sections_.front();
  routing::PathOptions shared_defaults;
  for (const auto& setter : top_level.defaults.setters) setter(shared_defaults);
  const auto shared_rules =
      std::make_shared<const routing::PathRuleSet>(std::move(top_level.rules));

  std::vector<routing::VirtualHostConfig> sites;
  for (Section& section : std::span(sections_).subspan(include_top_level ? 0 : 1)) {
    routing::VirtualHostConfig& site = section.config;
    site.path_defaults = shared_defaults;
    site.rule_sets = {shared_rules};
    if (&section != &top_level) {
      for (const auto& setter : section.defaults.setters) setter(site.path_defaults);
      site.rule_sets.push_back(
          std::make_shared<const routing::PathRuleSet>(std::move(section.rules)));
    }
    check_site(site, section.error_prefix);
    register_hosts(section);
    sites.push_back(std::move(site));
  }
  return sites;
}

// With named sites and no root, the top level only provides defaults.
bool SiteBuilder::has_top_level_site() const {
  const routing::VirtualHostConfig& top = sections_.front().config;
  if (!top.root.empty() || sections_.size() == 1) return true;
  if (top.mounts.empty() && top.redirects.empty() && top.rewrite_rules.empty() &&
      top.symlink_targets.empty() && top.hosts.empty()) {
    return false;
  }
  throw Error(
      "hosts, mounts, redirects, rewrites and symlink_targets belong to one site: move them under "
      "[sites.NAME]");
}

// The top level has a name only if it sets `hosts`.
void SiteBuilder::select_acme_sites() {
  for (Section& section : sections_) {
    routing::VirtualHostConfig& site = section.config;
    const auto is_host_name = [](const std::string& host) { return !host.empty() && host != "*"; };
    site.uses_acme = site.tls_certs.empty() &&
                     (site.hosts.empty() ? is_host_name(site.name)
                                         : std::ranges::any_of(site.hosts, is_host_name));
  }
}

// A site with no certificate gets the first one in the config. With ACME, it is the fallback.
void SiteBuilder::assign_certificates(const Settings& settings) {
  const auto first = std::ranges::find_if(
      sections_, [](const Section& section) { return !section.config.tls_certs.empty(); });
  for (Section& section : sections_) {
    routing::VirtualHostConfig& site = section.config;
    if (site.tls_certs.empty()) {
      // The top level is not checked unless it is a site, since nothing then reads its key.
      if (!site.tls_keys.empty() && (&section != &sections_.front() || has_top_level_site())) {
        throw Error(section.error_prefix + "tls.key needs a tls.cert in the same table");
      }
      if (first == sections_.end()) continue;
      site.tls_certs = first->config.tls_certs;
      site.tls_keys = first->config.tls_keys;
    } else if (!site.tls_keys.empty() && site.tls_keys.size() != site.tls_certs.size()) {
      throw Error(fmt::format(
          "{}tls.cert lists {} files and tls.key lists {}: expected one key for each certificate",
          section.error_prefix, site.tls_certs.size(), site.tls_keys.size()));
    }
  }
  const bool has_certificate = first != sections_.end();
  const auto uses_acme = [](const Section& section) { return section.config.uses_acme; };
  if (settings.tls_listen.empty()) {
    if (!has_certificate && !settings.acme.agree_tos) return;
    throw Error(fmt::format("{} needs a tls.listen, like \"0.0.0.0:443\"",
                            has_certificate ? "tls.cert" : "acme.agree_tos"));
  }
  if (has_certificate || std::ranges::any_of(sections_, uses_acme)) return;
  throw Error(
      settings.acme.agree_tos
          ? "acme.agree_tos needs a host name: add a [sites.NAME] table, or set `hosts`"
          : "tls.listen needs a tls.cert, or acme.agree_tos = true, which takes effect at a "
            "restart or an upgrade");
}

void SiteBuilder::register_hosts(Section& section) {
  routing::VirtualHostConfig& site = section.config;
  if (site.hosts.empty()) {
    const auto host = site.name.empty() ? "*" : types::host().try_parse(site.name, {});
    if (!host)
      throw Error(section.error_prefix + "the name is not a valid host, so the site needs `hosts`");
    site.hosts = {*host};
  }
  for (const std::string& host : site.hosts) {
    const std::string& owner = host_owners_.try_emplace(host, site.name).first->second;
    if (owner == site.name) continue;
    throw Error(fmt::format("{}the host \"{}\" is already used by {}", section.error_prefix, host,
                            owner.empty() ? "the top-level site" : "sites." + owner));
  }
}

}  // namespace prws::config
