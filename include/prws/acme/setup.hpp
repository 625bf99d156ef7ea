#pragma once

#include <string>
#include <vector>

#include "prws/config/settings.hpp"

// The steps of a start, a reload and `prws check`. They do nothing unless acme.agree_tos is set.
namespace prws::acme {

// If root is about to switch to `settings.user`, creates the missing directories for that user.
// `list_warnings` reports a failure.
void create_storage_for_user(const config::Settings& settings);

// Throws std::runtime_error if acme.ca_file is invalid, or if a site would serve the private keys.
void check_files(const config::Settings& settings);

// The hosts that get no certificate, and why the storage is unusable. Neither prevents a start.
// `will_root_create_storage` is for a check that root runs, which creates nothing.
std::vector<std::string> list_warnings(const config::Settings& settings,
                                       bool will_root_create_storage = false);

}  // namespace prws::acme
