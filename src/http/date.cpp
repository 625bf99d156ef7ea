#include "prws/http/date.hpp"

#include <fmt/chrono.h>

// The program never calls setlocale, so the names of days and months are the English ones.
namespace prws::http {

DateText::DateText(std::time_t time) {
  fmt::format_to_n(text_.data(), text_.size(), "{:%a, %d %b %Y %H:%M:%S} GMT", fmt::gmtime(time));
}

std::string_view get_date_header(std::time_t time) {
  thread_local std::time_t cached_time = -1;
  thread_local std::array<char, 37> line;
  if (time != cached_time) [[unlikely]] {
    fmt::format_to_n(line.data(), line.size(), "Date: {}\r\n", DateText(time).view());
    cached_time = time;
  }
  return {line.data(), line.size()};
}

std::optional<std::time_t> parse_date(std::string_view text) {
  std::array<char, 40> terminated{};
  if (text.size() >= terminated.size()) return std::nullopt;
  text.copy(terminated.data(), text.size());
  for (const char* format :
       {"%a, %d %b %Y %H:%M:%S GMT", "%A, %d-%b-%y %H:%M:%S GMT", "%a %b %e %H:%M:%S %Y"}) {
    std::tm parts{};
    if (::strptime(terminated.data(), format, &parts) != &terminated[text.size()]) continue;
    const int day = parts.tm_mday;
    const std::time_t time = ::timegm(&parts);
    if (parts.tm_mday == day) return time;  // timegm turns 31 February into a day in March
  }
  return std::nullopt;
}

}  // namespace prws::http
