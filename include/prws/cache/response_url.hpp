#pragma once

#include <optional>
#include <string>
#include <string_view>

// The form in which the response cache compares URLs: the scheme, the host in lower case, the port
// unless it is the scheme's default, and the target byte for byte.
namespace prws::cache {

// Replaces the content of `url`.
void format_response_url(std::string& url, bool is_secure, std::string_view authority,
                         std::string_view target);

// Empty unless `text` is an absolute http or https URL. A fragment is removed.
std::optional<std::string> normalize_response_url(std::string_view text);

// The scheme and the authority of a URL in that form.
std::string_view get_url_origin(std::string_view url);

}  // namespace prws::cache
