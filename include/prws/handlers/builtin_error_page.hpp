#pragma once

#include <optional>
#include <string_view>

#include "prws/http/request_head.hpp"

// The HTML page for an error that has no page in `error_pages`.
namespace prws::handlers {

// True if the Accept header lists text/html with a weight above 0. Wildcards do not count, because
// programs send them.
bool accepts_html(std::string_view accept);

// `detail` is empty, or a literal that begins with ": ". Without one, the page is a constant and
// `scratch` is unused. Returns nullopt if `status` is not an error with a reason phrase, or if
// `detail` would be parsed as markup.
std::optional<std::string_view> format_builtin_error_page(http::Status status,
                                                          std::string_view detail,
                                                          http::Scratch& scratch);

}  // namespace prws::handlers
