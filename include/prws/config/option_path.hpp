#pragma once

#include <optional>
#include <span>
#include <string>

#include "prws/config/options.hpp"
#include "prws/config/suggestions.hpp"

namespace prws::config {

// A parsed key: sites.SITE.paths.PATTERN.OPTION.MEMBER, where only OPTION is required.
struct OptionPath {
  std::string site;
  std::string pattern;
  const Option* option = nullptr;
  std::string member;

  // Each name is one part of the result, however it was quoted.
  Key to_canonical_key() const;
};

// Parses OPTION.MEMBER.
std::optional<OptionPath> find_option(std::span<const std::string> key);

// Empty if `key` is invalid.
std::optional<OptionPath> find_option_path(const Key& key);

// Throws Error if `key` is invalid, with a suggestion if a valid key is close to it.
OptionPath resolve_option_path(const Key& key);

}  // namespace prws::config
