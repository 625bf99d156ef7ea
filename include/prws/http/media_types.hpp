#pragma once

#include <string>
#include <string_view>

namespace prws::http {

// What follows the last dot of the last segment, in lower case.
std::string get_extension(std::string_view path);

// application/octet-stream for an extension that is not known.
std::string_view find_media_type(std::string_view extension);

// The Content-Type of UTF-8 content: adds the charset to a text type without parameters.
std::string add_utf8_charset(std::string_view media_type);

bool is_compressible(std::string_view content_type);

bool is_event_stream_type(std::string_view content_type);

}  // namespace prws::http
