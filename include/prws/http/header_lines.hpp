#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "prws/util/text.hpp"

namespace prws::http {

// The classes of headers that an intermediary treats specially.
enum class HeaderKind : std::uint8_t {
  other,
  connection,
  hop_by_hop,  // the rest of the fixed set, and Content-Length
  // Of requests.
  cookie,
  not_forwarded,  // Host and Expect, which prws replaces; Proxy, which CGI makes HTTP_PROXY
  forwarding,     // applications believe these, so only a trusted proxy may set them
  // Of responses.
  accept_ranges,
  cache_control,
  content_encoding_or_range,
  content_type,
  date,
  etag,
  expires,
  set_cookie,
  vary,
};

HeaderKind classify_header(std::string_view name);

struct Header {
  bool has_name(std::string_view other) const { return util::equals_ignore_case(name, other); }

  std::string_view name;
  std::string_view value;
  HeaderKind kind = classify_header(name);
};

// "x-robots-TAG" becomes "X-Robots-Tag".
std::string normalize_header_name(std::string name);

// `lines` is a std::string or a fmt::memory_buffer, whose resize does not initialise.
void append_header(auto& lines, std::string_view name, std::string_view value) {
  const std::size_t start = lines.size();
  lines.resize(start + name.size() + value.size() + 4);
  char* end = std::copy_n(name.data(), name.size(), lines.data() + start);
  end = std::copy_n(": ", 2, end);
  end = std::copy_n(value.data(), value.size(), end);
  std::copy_n("\r\n", 2, end);
}

// True if the comma-separated `list` has the element `token`, in any letter case.
bool has_token(std::string_view list, std::string_view token);

// Selects the headers that an intermediary must not forward: the fixed hop-by-hop set, those that
// Connection names, and Content-Length, because the framing is written anew.
class HopByHopFilter {
 public:
  explicit HopByHopFilter(std::span<const Header> headers);

  // False if Connection is so long that matching every header against it would be slow.
  bool is_valid() const { return connection_options_.size() <= 1024; }
  bool matches(const Header& header) const {
    return header.kind == HeaderKind::connection || header.kind == HeaderKind::hop_by_hop ||
           (!connection_options_.empty() && has_token(connection_options_, header.name));
  }

 private:
  std::string connection_options_;
};

// Requests and responses of every HTTP version hold their headers as valid "Name: value\r\n"
// lines. This calls `visit(name, value)` for each line, in order.
void for_each_header(std::string_view lines, auto visit) {
  while (!lines.empty()) {
    std::string_view line = util::take_until(lines, '\n');
    line.remove_suffix(1);
    const std::string_view name = util::take_until(line, ':');
    visit(name, util::trim_whitespace(line));
  }
}

// Replaces the content of `headers` with those of `lines`.
void split_header_lines(std::string_view lines, std::vector<Header>& headers);

}  // namespace prws::http
