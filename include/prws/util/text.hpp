#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

// String helpers for HTTP's grammar. They are ASCII-only and ignore the locale.
namespace prws::util {

constexpr char to_lower(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 'a' - 'A') : c;
}

inline std::string to_lowercase(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), to_lower);
  return result;
}

constexpr bool equals_ignore_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, to_lower, to_lower);
}

constexpr std::string_view trim_whitespace(std::string_view text) {
  while (text.starts_with(' ') || text.starts_with('\t')) text.remove_prefix(1);
  while (text.ends_with(' ') || text.ends_with('\t')) text.remove_suffix(1);
  return text;
}

// Returns the part of `text` before `separator`, and removes that part and the separator from
// `text`.
constexpr std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view prefix = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(prefix.size() + 1, text.size()));
  return prefix;
}

// A set of ASCII letters, digits and the given punctuation.
class CharacterSet {
 public:
  constexpr explicit CharacterSet(std::string_view punctuation) {
    for (const char c : punctuation) members_[static_cast<unsigned char>(c)] = true;
    for (std::size_t i = 0; i < 26; ++i) members_['a' + i] = members_['A' + i] = true;
    for (std::size_t i = 0; i < 10; ++i) members_['0' + i] = true;
  }
  constexpr bool contains(char c) const { return members_[static_cast<unsigned char>(c)]; }
  constexpr const char* skip_members(const char* begin, const char* end) const {
    return std::find_if(begin, end, [this](char c) { return !contains(c); });
  }
  constexpr bool contains_all(std::string_view text) const {
    return std::ranges::all_of(text, [this](char c) { return contains(c); });
  }

 private:
  std::array<bool, 256> members_{};
};

inline constexpr CharacterSet token_characters("!#$%&'*+-.^_`|~");

constexpr bool is_token(std::string_view text) {
  return !text.empty() && token_characters.contains_all(text);
}

}  // namespace prws::util
