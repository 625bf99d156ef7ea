#include "prws/http/target.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cstring>
#include <span>

#include "prws/util/text.hpp"

namespace prws::http {
namespace {

constexpr util::CharacterSet name_characters("-._~!$&'()*+,;=%");
constexpr util::CharacterSet ipv6_characters(":.%-_~");
constexpr util::CharacterSet plain_path_characters("-._~!$&'()*+,;=:@");
constexpr util::CharacterSet path_characters("-._~/!$()*+,;=@");
constexpr util::CharacterSet all_path_characters("-._~/!$&'()*+,;=:@");
constexpr util::CharacterSet query_value_characters("-._~/");
constexpr util::CharacterSet url_characters("-._~/!$()*+,;=@&':?#[]%");

std::optional<std::string_view> parse_host(std::string_view authority) {
  std::size_t end = 0;
  if (authority.starts_with('[')) {
    end = authority.find(']');
    if (end == authority.npos || !ipv6_characters.contains_all(authority.substr(1, end - 1)))
      return {};
    ++end;
  } else {
    end = static_cast<std::size_t>(
        name_characters.skip_members(authority.begin(), authority.end()) - authority.begin());
  }
  const std::string_view port = authority.substr(end);
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (!port.empty() && (port[0] != ':' || !std::ranges::all_of(port.substr(1), is_digit))) {
    return {};
  }
  return authority.substr(0, end);
}

struct ScannedPath {
  std::string_view raw_path;  // without the query and the fragment
  bool is_normalized = true;  // so that normalize_path would return it unchanged
};

ScannedPath scan_path(std::string_view target) {
  ScannedPath result;
  const char* end = target.begin();
  for (;; ++end) {
    end = plain_path_characters.skip_members(end, target.end());
    if (end == target.end() || *end == '?' || *end == '#') break;
    const char next = end + 1 != target.end() ? end[1] : '\0';
    if (*end != '/' || next == '/' || next == '.') result.is_normalized = false;
  }
  result.raw_path = {target.begin(), end};
  return result;
}

// Removes "http://host" from the front of an absolute target, and returns the authority.
std::optional<std::string_view> take_authority(std::string_view& target) {
  const std::size_t separator = target.find("://");
  const std::string_view scheme = target.substr(0, separator);
  if (separator == target.npos ||
      !(util::equals_ignore_case(scheme, "http") || util::equals_ignore_case(scheme, "https"))) {
    return std::nullopt;
  }
  target.remove_prefix(separator + 3);
  const std::string_view authority = target.substr(0, target.find_first_of("/?#"));
  target.remove_prefix(authority.size());
  return authority.empty() ? std::nullopt : std::optional(authority);
}

std::optional<std::span<char>> percent_decode(std::string_view raw, Scratch& scratch) {
  char* const text = static_cast<char*>(scratch.allocate(raw.size() + 1, 1));
  std::size_t size = 0;
  for (std::size_t offset = 0; offset < raw.size(); ++offset) {
    auto byte = static_cast<unsigned char>(raw[offset]);
    if (byte == '%') {
      const std::string_view digits = raw.substr(offset + 1, 2);
      if (std::from_chars(digits.begin(), digits.end(), byte, 16).ptr - digits.begin() != 2) {
        return {};
      }
      offset += 2;
    }
    if (byte == 0) return std::nullopt;
    text[size++] = static_cast<char>(byte);
  }
  return std::span(text, size);
}

// In place, since the result is never ahead of what is left to read.
std::optional<std::string_view> remove_dot_segments(std::span<char> path) {
  std::size_t size = 0;
  std::string_view remaining(path.data(), path.size());
  bool is_directory = false;
  while (!remaining.empty()) {
    const std::string_view segment = remaining.substr(1, remaining.find('/', 1) - 1);
    remaining.remove_prefix(segment.size() + 1);
    is_directory = segment.empty() || segment == "." || segment == "..";
    if (segment == "..") {
      if (size == 0) return std::nullopt;
      size = std::string_view(path.data(), size).rfind('/');
    } else if (!is_directory) {
      path[size] = '/';
      std::memmove(&path[size + 1], segment.data(), segment.size());
      size += segment.size() + 1;
    }
  }
  if (is_directory) path[size++] = '/';
  return std::string_view(path.data(), size);
}

std::string percent_encode(std::string_view text, const util::CharacterSet& safe) {
  std::string result;
  for (const char c : text) {
    if (safe.contains(c)) {
      result += c;
    } else {
      result += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return result;
}

}  // namespace

std::optional<Target> parse_target(const RequestHead& request, Scratch& scratch) {
  auto host = parse_host(request[HeaderId::host]);
  if (!host) return std::nullopt;
  std::string_view remaining = request.target;
  if (remaining == "*" && request.method == Method::options) return Target{*host, remaining};
  if (!remaining.starts_with('/')) {
    const auto authority = take_authority(remaining);
    host = authority ? parse_host(*authority) : std::nullopt;
    if (!host) return std::nullopt;
    if (!remaining.starts_with('/')) remaining = "/";
  }
  const auto [raw_path, is_normalized] = scan_path(remaining);
  const auto path = is_normalized ? raw_path : normalize_path(raw_path, scratch);
  return path ? std::optional(Target{*host, *path}) : std::nullopt;
}

OriginForm get_origin_form(const RequestHead& request, Scratch& scratch) {
  std::string_view target = request.target;
  if (target.starts_with('/')) return {request[HeaderId::host], target};
  const std::string_view authority = take_authority(target).value_or("");
  return {authority, target.starts_with('/') ? target : concatenate({"/", target}, scratch)};
}

std::optional<std::string_view> normalize_path(std::string_view raw, Scratch& scratch) {
  if (!raw.starts_with('/')) return std::nullopt;
  const auto path = percent_decode(raw, scratch);
  return path ? remove_dot_segments(*path) : std::nullopt;
}

std::string_view get_query(std::string_view target) {
  target = target.substr(0, target.find('#'));
  return target.substr(std::min(target.find('?'), target.size()));
}

std::string encode_path(std::string_view path) { return percent_encode(path, path_characters); }
std::string encode_url(std::string_view url) { return percent_encode(url, url_characters); }
std::string encode_path_minimally(std::string_view path) {
  return percent_encode(path, all_path_characters);
}
std::string encode_query_value(std::string_view value) {
  return percent_encode(value, query_value_characters);
}

std::optional<std::string_view> find_query_value(std::string_view query, std::string_view name,
                                                 Scratch& scratch) {
  util::take_until(query, '?');
  while (!query.empty()) {
    std::string_view value = util::take_until(query, '&');
    if (util::take_until(value, '=') != name) continue;
    if (value.empty()) return value;
    std::string with_spaces(value);
    std::ranges::replace(with_spaces, '+', ' ');
    const auto decoded = percent_decode(with_spaces, scratch);
    return decoded ? std::optional(std::string_view(decoded->data(), decoded->size()))
                   : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace prws::http
