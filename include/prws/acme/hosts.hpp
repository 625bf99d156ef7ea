#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "prws/config/settings.hpp"

// Which hosts get a certificate.
namespace prws::acme {

// Returns why the CA cannot validate `host`, or an empty string. `host` is an element of `hosts`.
std::string_view diagnose_host(std::string_view host, bool is_private_ca);

std::vector<std::string> list_hosts(const config::Settings& settings);

// One warning for each host that `list_hosts` omits, other than "*".
std::vector<std::string> list_host_warnings(const config::Settings& settings);

}  // namespace prws::acme
