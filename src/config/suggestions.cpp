#include "prws/config/suggestions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "prws/config/option_path.hpp"
#include "prws/util/text.hpp"

namespace prws::config {
namespace {

constexpr std::size_t max_compared_size = 256;

// The directives of other servers, with the equivalent keys.
constexpr auto foreign_directives = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"access_log", "log.access"},
    {"add_header", "headers.NAME"},
    {"alias", "mounts.PREFIX"},
    {"auth_basic_user_file", "auth.file"},
    {"autoindex", "list"},
    {"client_max_body_size", "max_body_size"},
    {"error_log", "log.errors"},
    {"fastcgi_pass", "php.address"},
    {"gzip", "compress"},
    {"keepalive_timeout", "timeouts.idle"},
    {"limit_conn", "clients.max_requests"},
    {"limit_rate", "max_bandwidth"},
    {"limit_req", "clients.max_rate"},
    {"port", "listen"},
    {"proxy_pass", "upstream.url"},
    {"proxy_set_header", "upstream.headers.NAME"},
    {"return", "respond"},
    {"reverse_proxy", "upstream.url"},
    {"rewrite", "rewrites.REGEX"},
    {"server_name", "hosts"},
    {"ssl_certificate", "tls.cert"},
    {"ssl_certificate_key", "tls.key"},
    {"upstream", "upstream.url"},
});

// Counts insertions, deletions, substitutions and swaps of adjacent characters.
std::size_t get_edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> previous = row;
  std::vector<std::size_t> before_previous = row;
  for (std::size_t i = 1; i <= a.size(); ++i) {
    before_previous.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t substitution = previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      row[j] = std::min({substitution, previous[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], before_previous[j - 2] + 1);
      }
    }
  }
  return row.back();
}

// Returns an option of `scope` or a narrower scope that `key` probably means, or an empty string.
std::string find_equivalent_key(std::span<const std::string> key, Scope scope) {
  const std::string text = join_key_parts(key);
  for (const auto& [directive, equivalent] : foreign_directives) {
    if (text == directive) return std::string(equivalent);
  }
  for (const Option& option : get_options()) {
    if (option.scope < scope || key.size() != 1) continue;
    if (option.key.ends_with("." + text) || option.get_full_key().starts_with(text + ".")) {
      return option.get_full_key();
    }
  }
  return "";
}

std::vector<std::string> list_candidate_keys(std::span<const std::string> key, Scope scope) {
  const std::string tail = join_key_parts(key.subspan(1));
  std::vector<std::string> candidates;
  for (const Option& option : get_options()) {
    if (option.scope < scope) continue;
    const bool has_member = !option.member.empty() && key.size() > 1;
    candidates.push_back(has_member ? option.key + "." + tail : option.get_full_key());
  }
  for (const std::string table : {"sites", "paths"}) {
    if (scope != Scope::path && key.size() > 2 && key[0] != table) {
      candidates.push_back(fmt::format("{}.{}", table, tail));
    }
  }
  return candidates;
}

}  // namespace

std::string find_closest_match(std::string_view text, const std::vector<std::string>& candidates) {
  if (text.size() > max_compared_size) return "";
  // One edit turns many short words into other words.
  const std::size_t max_distance = text.size() < 4 ? 0 : text.size() < 6 ? 1 : 2;
  const std::string lowercase_text = util::to_lowercase(text);
  std::string best_match;
  std::size_t best_distance = max_distance + 1;
  for (const std::string& candidate : candidates) {
    const std::size_t distance = get_edit_distance(lowercase_text, util::to_lowercase(candidate));
    if (distance >= best_distance) continue;
    best_distance = distance;
    best_match = candidate;
  }
  return best_match;
}

std::string suggest_key(const Key& key) {
  std::span<const std::string> rest = key;
  Scope scope = Scope::server;
  for (const auto& [table, table_scope] :
       {std::pair("sites", Scope::site), std::pair("paths", Scope::path)}) {
    if (rest.size() <= 2 || rest[0] != table) continue;
    rest = rest.subspan(2);
    scope = table_scope;
  }
  if (scope == Scope::server && rest.size() > 1) {
    if (const auto path = find_option(rest.last(1))) {
      return fmt::format("\"{}\" belongs above the first [table] of the file", path->option->key);
    }
  }

  if (const std::string equivalent = find_equivalent_key(rest, scope); !equivalent.empty()) {
    return fmt::format("did you mean \"{}\"?", equivalent);
  }
  const std::string match =
      find_closest_match(join_key_parts(rest), list_candidate_keys(rest, scope));
  if (match.empty()) return "`prws reference` lists the valid keys";
  const std::string prefix = format_key(std::span(key).first(key.size() - rest.size()));
  return fmt::format("did you mean \"{}{}{}\"?", prefix, prefix.empty() ? "" : ".", match);
}

}  // namespace prws::config
