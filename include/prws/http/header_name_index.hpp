#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

namespace prws::http {

// Finds a header's name, in any letter case, in a table of up to 32 lowercase names.
class HeaderNameIndex {
 public:
  constexpr HeaderNameIndex(const auto& table, auto get_name) {
    for (std::size_t index = 0; index < table.size(); ++index) {
      const std::string_view name = get_name(table[index]);
      names_.at(index) = name.data();
      rows_by_length_.at(name.size()) |= 1U << index;
    }
  }

  // `name` must be a token. Setting bit 5 lowers a letter, keeps '-' and the digits, and turns no
  // other token character into one of those.
  std::optional<std::size_t> find_name(std::string_view name) const {
    if (name.size() >= rows_by_length_.size()) return std::nullopt;
    for (std::uint32_t bits = rows_by_length_[name.size()]; bits != 0; bits &= bits - 1) {
      const auto index = static_cast<std::size_t>(std::countr_zero(bits));
      const char* expected = names_[index];
      if (std::ranges::all_of(name, [&](char c) { return (c | 0x20) == *expected++; }))
        return index;
    }
    return std::nullopt;
  }

 private:
  std::array<const char*, 32> names_{};
  std::array<std::uint32_t, 32> rows_by_length_{};  // a bit for each row
};

}  // namespace prws::http
