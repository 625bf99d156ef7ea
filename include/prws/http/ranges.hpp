#pragma once

#include <boost/container/static_vector.hpp>
#include <cstdint>
#include <optional>
#include <string_view>

namespace prws::http {

constexpr std::size_t max_ranges = 64;

struct Range {
  std::uint64_t first = 0;
  std::uint64_t size = 0;

  std::uint64_t end() const { return first + size; }
  bool operator==(const Range&) const = default;
};

using Ranges = boost::container::static_vector<Range, max_ranges>;

// The ranges of a body of `size` bytes that a Range header selects, in the requested order. Ranges
// that overlap or touch are merged, so that no byte is sent twice. An empty list means 416. No list
// means that the header must be ignored: it is malformed, or has more than `max_ranges`.
std::optional<Ranges> select_ranges(std::string_view header, std::uint64_t size);

}  // namespace prws::http
