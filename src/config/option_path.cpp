#include "prws/config/option_path.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

namespace prws::config {
namespace {

using KeyParts = std::span<const std::string>;

const Option* find_option_by_name(const std::string& name) {
  static const auto index = [] {
    std::unordered_map<std::string, const Option*> result;
    for (const Option& option : get_options()) result.emplace(option.key, &option);
    return result;
  }();
  const auto found = index.find(name);
  return found != index.end() ? found->second : nullptr;
}

// Parses an optional TABLE.NAME prefix into `field`, and the rest with `parse_rest`. A name with
// dots is often unquoted, as in [sites.example.com], so it ends where a valid key begins.
std::optional<OptionPath> parse_table_prefix(std::string_view table, std::string OptionPath::*field,
                                             KeyParts key, auto parse_rest) {
  if (key.empty() || key[0] != table) return parse_rest(key);
  for (std::size_t end = 2; end < key.size(); ++end) {
    if (std::optional<OptionPath> path = parse_rest(key.subspan(end))) {
      (*path).*field = join_key_parts(key.subspan(1, end - 1));
      return ((*path).*field).empty() ? std::nullopt : path;
    }
  }
  return std::nullopt;
}

std::optional<OptionPath> parse_option_path(KeyParts key) {
  auto path = parse_table_prefix("sites", &OptionPath::site, key, [](KeyParts site_key) {
    return parse_table_prefix("paths", &OptionPath::pattern, site_key, find_option);
  });
  if (!path || path->option->scope != Scope::server ||
      (path->site.empty() && path->pattern.empty()))
    return path;
  const auto counterpart = std::ranges::find_if(get_options(), [&](const Option& option) {
    return option.scope == Scope::path && option.key == path->option->key;
  });
  if (counterpart != get_options().end()) path->option = &*counterpart;
  return path;
}

// Returns why `path` is invalid, or an empty string.
std::string diagnose_option_path(const OptionPath& path) {
  const Scope scope = path.option->scope;
  if (scope == Scope::server && !(path.site.empty() && path.pattern.empty())) {
    return fmt::format(
        "\"{}\" applies to the whole server, so it belongs outside [sites] and [paths]",
        path.option->key);
  }
  if (path.pattern.empty()) return "";
  if (scope == Scope::site) {
    return fmt::format("\"{}\" applies to a whole site, so it belongs outside [paths]",
                       path.option->key);
  }
  if (path.pattern.find_first_of("/*") != 0) return "a path pattern must begin with / or *";
  if (path.pattern.find(',', path.pattern.find('{')) != std::string::npos) {
    return "a path pattern cannot have {a,b}: write a table for each alternative";
  }
  return "";
}

}  // namespace

Key OptionPath::to_canonical_key() const {
  Key parts;
  if (!site.empty()) parts = {"sites", site};
  if (!pattern.empty()) parts.insert(parts.end(), {"paths", pattern});
  std::ranges::move(parse_key(option->key), std::back_inserter(parts));
  if (!option->member.empty()) parts.push_back(member);
  return parts;
}

std::optional<OptionPath> find_option(KeyParts key) {
  constexpr std::size_t max_table_key_parts = 2;
  for (std::size_t size = 1; size < key.size() && size <= max_table_key_parts; ++size) {
    const Option* table = find_option_by_name(join_key_parts(key.first(size)));
    if (table != nullptr && !table->member.empty())
      return OptionPath{"", "", table, join_key_parts(key.subspan(size))};
  }
  const Option* option = find_option_by_name(join_key_parts(key));
  if (option == nullptr || !option->member.empty()) return std::nullopt;
  return OptionPath{"", "", option, ""};
}

std::optional<OptionPath> find_option_path(const Key& key) {
  auto path = parse_option_path(key);
  if (path && !diagnose_option_path(*path).empty()) path.reset();
  return path;
}

OptionPath resolve_option_path(const Key& key) {
  auto path = parse_option_path(key);
  if (!path) throw Error("unknown key; " + suggest_key(key));
  if (const std::string reason = diagnose_option_path(*path); !reason.empty()) throw Error(reason);
  return *std::move(path);
}

}  // namespace prws::config
