#include "prws/acme/hosts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "prws/util/text.hpp"

namespace prws::acme {
namespace {

// Top-level domains that are reserved, or that are common in private networks.
constexpr auto local_domains = std::to_array<std::string_view>(
    {"alt", "arpa", "corp", "example", "home", "internal", "invalid", "lan", "local", "localdomain",
     "localhost", "test"});

// RFC 1123, section 2.1.
bool is_valid_dns_name(std::string_view name) {
  if (name.empty() || name.size() > 253 || name.ends_with('.')) return false;
  while (!name.empty()) {
    const std::string_view label = util::take_until(name, '.');
    if (label.empty() || label.size() > 63 || label.starts_with('-') || label.ends_with('-') ||
        !util::CharacterSet("-").contains_all(label)) {
      return false;
    }
  }
  return true;
}

// Calls `visit(site, host, problem)` for each host of a site that uses ACME.
void visit_hosts(const config::Settings& settings, auto visit) {
  for (const auto& site : settings.sites->get_sites()) {
    if (!site->uses_acme) continue;
    for (const std::string& host : site->hosts) {
      if (host != "*") visit(*site, host, diagnose_host(host, !settings.acme.ca_file.empty()));
    }
  }
}

}  // namespace

std::string_view diagnose_host(std::string_view host, bool is_private_ca) {
  if (host.starts_with('*'))
    return "a wildcard needs the dns-01 challenge, which prws does not support";
  if (host.starts_with('[') || net::IpAddress::parse(host))
    return "prws does not order certificates for IP addresses";
  if (!is_valid_dns_name(host))
    return "a certificate needs labels of 1 to 63 letters, digits and inner hyphens, and at most "
           "253 characters";
  const std::size_t last_dot = host.rfind('.');
  const bool is_local =
      last_dot == host.npos || std::ranges::count(local_domains, host.substr(last_dot + 1)) > 0;
  if (is_local && !is_private_ca)
    return "a public CA cannot validate a local name, and a private CA needs acme.ca_file";
  return "";
}

std::vector<std::string> list_hosts(const config::Settings& settings) {
  std::vector<std::string> hosts;
  visit_hosts(settings,
              [&](const auto& /*site*/, const std::string& host, std::string_view problem) {
                if (problem.empty()) hosts.push_back(host);
              });
  std::ranges::sort(hosts);
  hosts.erase(std::ranges::unique(hosts).begin(), hosts.end());
  return hosts;
}

std::vector<std::string> list_host_warnings(const config::Settings& settings) {
  std::vector<std::string> warnings;
  visit_hosts(settings, [&](const auto& site, const std::string& host, std::string_view problem) {
    if (problem.empty()) return;
    warnings.push_back(fmt::format(
        "{}: \"{}\" gets no certificate by ACME: {}; serve it from a site that has a tls.cert",
        site.name.empty() ? "hosts" : fmt::format("sites.{}", site.name), host, problem));
  });
  return warnings;
}

}  // namespace prws::acme
