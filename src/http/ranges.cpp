#include "prws/http/ranges.hpp"

#include <charconv>

#include "prws/util/text.hpp"

namespace prws::http {
namespace {

// A number that overflows is treated as the maximum.
std::optional<std::uint64_t> parse_position(std::string_view digits) {
  std::uint64_t value = UINT64_MAX;
  const char* const end = std::from_chars(digits.begin(), digits.end(), value).ptr;
  return !digits.empty() && end == digits.end() ? std::optional(value) : std::nullopt;
}

// A range that starts after the end has size 0.
std::optional<Range> parse_range(std::string_view spec, std::uint64_t size) {
  const std::size_t dash = spec.find('-');
  if (dash == spec.npos) return std::nullopt;
  const auto first = parse_position(spec.substr(0, dash));
  const auto last = dash + 1 == spec.size() ? UINT64_MAX : parse_position(spec.substr(dash + 1));
  if (dash == 0 && spec.size() > 1 && last) {
    return Range{size - std::min(*last, size), std::min(*last, size)};
  }
  if (!first || !last || *last < *first) return std::nullopt;
  return *first < size ? Range{*first, std::min(*last, size - 1) - *first + 1} : Range{};
}

void merge_range(Ranges& ranges, Range added) {
  auto index = static_cast<std::ptrdiff_t>(ranges.size());
  for (auto other = ranges.begin(); other != ranges.end();) {
    if (other->first > added.end() || added.first > other->end()) {
      ++other;
      continue;
    }
    const std::uint64_t first = std::min(added.first, other->first);
    added = {first, std::max(added.end(), other->end()) - first};
    index = std::min(index, other - ranges.begin());
    other = ranges.erase(other);
  }
  ranges.insert(ranges.begin() + index, added);
}

}  // namespace

std::optional<Ranges> select_ranges(std::string_view header, std::uint64_t size) {
  // No Content-Range can describe a part of an empty body.
  if (!util::equals_ignore_case(util::take_until(header, '='), "bytes") || size == 0)
    return std::nullopt;
  Ranges ranges;
  std::size_t count = 0;
  while (!header.empty()) {
    const std::string_view spec = util::trim_whitespace(util::take_until(header, ','));
    if (spec.empty()) continue;
    const auto range = parse_range(spec, size);
    if (!range || ++count > max_ranges) return std::nullopt;
    if (range->size > 0) merge_range(ranges, *range);
  }
  return count > 0 ? std::optional(ranges) : std::nullopt;
}

}  // namespace prws::http
