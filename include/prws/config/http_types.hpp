#pragma once

#include "prws/config/types.hpp"
#include "prws/http/header_lines.hpp"
#include "prws/routing/virtual_host.hpp"

// The value types for URLs and headers. A value that is compared with a request is normalised to
// the form in which clients send it.
namespace prws::config {

// The value of `https_redirect = true`, which the builder replaces with the port.
constexpr int first_tls_port = -1;

// Decodes `text` and removes dot segments. Empty if it is not a valid absolute URL path.
std::optional<std::string> normalize_url_path(const std::string& text);

namespace types {

Type<std::string> url_path();
Type<std::string> mount_prefix();
Type<std::string> redirect_source();
Type<routing::Redirect> redirect_target();
Type<std::string> spa_page();
Type<std::string> hsts();
Type<std::int64_t> https_port();
Type<std::string> header_name();
Type<std::string> header_value();
Type<std::string> host();
Type<std::string> origin();
Type<std::string> extension();
Type<std::string> error_status();

}  // namespace types
}  // namespace prws::config
