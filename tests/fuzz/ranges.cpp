// The input is a body's size, a space, and a Range field.

#include "prws/http/ranges.hpp"

#include <algorithm>
#include <charconv>

#include "fuzz.hpp"
#include "prws/util/text.hpp"

void prws::test::fuzz(std::string_view input) {
  const std::string_view digits = util::take_until(input, ' ');
  std::int64_t size = 0;
  std::from_chars(digits.begin(), digits.end(), size);
  const auto body_size = static_cast<std::uint64_t>(std::max<std::int64_t>(size, 0));
  http::Ranges ranges = http::select_ranges(input, body_size).value_or(http::Ranges());
  std::ranges::sort(ranges, {}, &http::Range::first);
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const http::Range range = ranges[i];
    require(range.size > 0 && range.first < body_size && range.size <= body_size - range.first,
            "a range lies in the body");
    require(i == 0 || ranges[i - 1].end() < range.first, "ranges neither overlap nor touch");
  }
}
