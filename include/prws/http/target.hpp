#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "prws/http/request_head.hpp"

namespace prws::http {

// The resource that a request names.
struct Target {
  std::string_view host;  // as received, without the port
  std::string_view path;  // see `normalize_path`; "*" in a request about the whole server
};

// Empty if the target or the host is malformed.
std::optional<Target> parse_target(const RequestHead& request, Scratch& scratch);

// A request's target as an upstream must get it.
struct OriginForm {
  std::string_view authority;  // with the port; empty if the request names no host
  std::string_view target;     // the path and the query, as received
};

// `parse_target` must have accepted the request.
OriginForm get_origin_form(const RequestHead& request, Scratch& scratch);

// The canonical form of a path, which every rule and the cache use: decoded once, with no empty,
// "." or ".." segment. Empty if it has an invalid escape or a NUL, or leaves the root.
std::optional<std::string_view> normalize_path(std::string_view raw, Scratch& scratch);

// True if the first `size` bytes of `path` are whole segments.
constexpr bool is_segment_end(std::string_view path, std::size_t size) {
  return path.size() == size || path[size] == '/';
}

// With its question mark, or empty.
std::string_view get_query(std::string_view target);

// Percent-encode the bytes that could end the path, or only those that no URL may contain.
std::string encode_path(std::string_view path);
std::string encode_url(std::string_view url);
std::string encode_query_value(std::string_view value);

// Unlike `encode_path`, it keeps : & and ', whose escapes an application may read differently.
std::string encode_path_minimally(std::string_view path);

// The decoded value of the first parameter called `name` in the result of `get_query`. Empty if
// there is none, or it has an invalid escape or a NUL.
std::optional<std::string_view> find_query_value(std::string_view query, std::string_view name,
                                                 Scratch& scratch);

}  // namespace prws::http
