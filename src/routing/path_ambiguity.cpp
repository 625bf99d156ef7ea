#include "prws/routing/path_ambiguity.hpp"

#include <charconv>
#include <set>

#include "prws/util/text.hpp"

namespace prws::routing {
namespace {

constexpr std::size_t max_interpretation_count = 32;
constexpr util::CharacterSet unreserved_or_slash("-._~/");

std::string decode_escapes_if(std::string_view path, auto predicate) {
  std::string result;
  for (std::size_t offset = 0; offset < path.size(); ++offset) {
    const std::string_view digits = path.substr(offset + 1, 2);
    unsigned char byte = 0;
    const bool is_decoded =
        path[offset] == '%' &&
        std::from_chars(digits.begin(), digits.end(), byte, 16).ptr - digits.begin() == 2 &&
        predicate(static_cast<char>(byte));
    result += is_decoded ? static_cast<char>(byte) : path[offset];
    if (is_decoded) offset += 2;
  }
  return result;
}

// Patterns are decoded, so a raw path matches one only after this.
std::string decode_needed_escapes(std::string_view path) {
  return decode_escapes_if(path, [](char c) { return !unreserved_or_slash.contains(c); });
}

std::string decode_unreserved(std::string_view path) {
  return decode_escapes_if(path,
                           [](char c) { return c != '/' && unreserved_or_slash.contains(c); });
}

std::string decode_all(std::string_view path) {
  return decode_escapes_if(path, [](char) { return true; });
}

// IIS, and every parser that follows the WHATWG URL standard.
std::string convert_backslashes(std::string_view path) {
  std::string result(path);
  std::ranges::replace(result, '\\', '/');
  return result;
}

// The same parsers take "//name/path" for a host and a path.
std::string remove_leading_host(std::string_view path) {
  if (!path.starts_with("//")) return std::string(path);
  const std::size_t end = path.find('/', path.find_first_not_of('/'));
  return std::string(end == path.npos ? "/" : path.substr(end));
}

// Calls `append(result, segment)` for each segment, including the empty ones.
std::string rewrite_segments(std::string_view path, auto append) {
  std::string result;
  while (!path.empty()) {
    const std::string_view segment = path.substr(1, path.find('/', 1) - 1);
    path.remove_prefix(segment.size() + 1);
    append(result, segment);
  }
  return result.empty() ? "/" : result;
}

// Servlet containers.
std::string remove_parameters(std::string_view path) {
  return rewrite_segments(path, [](std::string& result, std::string_view segment) {
    result.append("/").append(util::take_until(segment, ';'));
  });
}

// Windows, and frameworks that trim a path.
std::string trim_segments(std::string_view path) {
  return rewrite_segments(path, [](std::string& result, std::string_view segment) {
    const auto ends_with_space = [&] {
      return !segment.empty() && static_cast<unsigned char>(segment.back()) <= ' ';
    };
    while (ends_with_space() || (segment.ends_with('.') && segment != "." && segment != ".."))
      segment.remove_suffix(1);
    result.append("/").append(segment);
  });
}

std::string merge_slashes(std::string_view path) {
  std::string result(path);
  const auto are_slashes = [](char a, char b) { return a == '/' && b == '/'; };
  result.erase(std::unique(result.begin(), result.end(), are_slashes), result.end());
  return result;
}

std::string resolve_dot_segments(std::string_view path) {
  return rewrite_segments(path, [](std::string& result, std::string_view segment) {
    if (segment == "..") {
      result.resize(result.empty() ? 0 : result.rfind('/'));
    } else if (segment != ".") {
      result.append("/").append(segment);
    }
  });
}

// A backend may apply any subset of these, in this order.
constexpr std::array normalization_steps{
    remove_parameters, decode_unreserved, decode_all,          decode_all,    convert_backslashes,
    remove_parameters, trim_segments,     remove_leading_host, merge_slashes, resolve_dot_segments};

bool has_one_interpretation(std::string_view path) {
  char previous = 0;
  const auto is_special = [&](char c) {
    const char before = std::exchange(previous, c);
    return c == '%' || c == ';' || c == '\\' || (before == '/' && (c == '/' || c == '.')) ||
           (before == '.' && c == '/');
  };
  return std::ranges::none_of(path, is_special) && !path.ends_with('.');
}

bool has_other_limit(const ClientLimit& other, const ClientLimit& limit) {
  return other.value != 0 && other.table_id != limit.table_id;
}

// True if `other` may refuse a request that `policy` lets through.
bool has_other_restriction(const Policy& other, const Policy& policy) {
  return (!other.access_rule.is_open() && other.access_rule != policy.access_rule) ||
         (other.has_fixed_error() && !policy.fixed_response) ||
         (other.maintenance.is_enabled && !policy.maintenance.is_enabled) ||
         has_other_limit(other.request.max_requests, policy.request.max_requests) ||
         has_other_limit(other.request.max_rate.value_or(ClientLimit()),
                         policy.request.max_rate.value_or(ClientLimit()));
}

bool has_other_upstream(const Policy& other, const Policy& policy) {
  return other.upstream_group_id != policy.upstream_group_id ||
         other.upstream.strip_prefix != policy.upstream.strip_prefix;
}

// Express and ASP.NET ignore letter case by default.
bool is_protected_in_other_case(const VirtualHost& site, std::string_view path,
                                const Policy& policy) {
  return site.has_restrictions() && has_other_restriction(*site.find_policy(path, true), policy);
}

}  // namespace

bool is_path_ambiguous(const VirtualHost& site, std::string_view raw_path, const Policy& policy) {
  if (has_one_interpretation(raw_path)) [[likely]]
    return is_protected_in_other_case(site, raw_path, policy);
  if (std::ranges::all_of(site.rule_sets, [](const auto& set) { return set->rules.empty(); }))
    return false;
  if (site.find_policy(decode_needed_escapes(raw_path))->access_rule != policy.access_rule)
    return true;

  std::set<std::string> interpretations{std::string(raw_path)};
  for (const auto apply_step : normalization_steps) {
    for (const std::string& path : std::set(interpretations))
      interpretations.insert(apply_step(path));
    if (interpretations.size() > max_interpretation_count) return true;
  }
  return std::ranges::any_of(interpretations, [&](const std::string& interpretation) {
    const std::string path = decode_needed_escapes(interpretation);
    const std::shared_ptr<const Policy> other = site.find_policy(path);
    return has_other_upstream(*other, policy) || has_other_restriction(*other, policy) ||
           is_protected_in_other_case(site, path, policy);
  });
}

}  // namespace prws::routing
