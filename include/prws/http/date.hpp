#pragma once

#include <array>
#include <ctime>
#include <optional>
#include <string_view>

namespace prws::http {

// "Sun, 06 Nov 1994 08:49:37 GMT"
class DateText {
 public:
  explicit DateText(std::time_t time);
  std::string_view view() const { return {text_.data(), text_.size()}; }

 private:
  std::array<char, 29> text_{};
};

// "Date: ...\r\n". It is valid until this thread's next call.
std::string_view get_date_header(std::time_t time);

// The value of that header.
inline std::string_view get_date_text(std::time_t time) {
  const std::string_view line = get_date_header(time);
  return line.substr(line.find(' ') + 1, sizeof(DateText));
}

// Accepts the three formats of RFC 9110.
std::optional<std::time_t> parse_date(std::string_view text);

}  // namespace prws::http
