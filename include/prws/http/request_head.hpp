#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <memory_resource>
#include <optional>
#include <string_view>

#include "prws/http/status.hpp"

namespace prws::http {

constexpr std::size_t max_target_size = 8 << 10;
constexpr std::size_t max_head_size = 32 << 10;

// The methods of RFC 9110, and PATCH. RequestHead::method_name has the name of any other.
enum class Method : std::uint8_t {
  other,
  get,
  head,
  options,
  post,
  put,
  delete_,
  patch,
  trace,
  connect
};

enum class Version : std::uint8_t { http_1_0, http_1_1, http_2 };

constexpr std::string_view get_version_name(Version version) {
  if (version == Version::http_2) return "HTTP/2.0";
  return version == Version::http_1_0 ? "HTTP/1.0" : "HTTP/1.1";
}

// The headers that are indexed for constant-time access, in the order of `header_names`.
enum class HeaderId : std::uint8_t {
  if_match,
  if_none_match,
  if_modified_since,
  if_unmodified_since,
  if_range,
  range,
  host,
  accept,
  accept_encoding,
  authorization,
  origin,
  preflight_method,
  preflight_headers,
  fetch_mode,
  referer,
  user_agent,
  forwarded_for,
  forwarded_proto,
  expect,
};
inline constexpr auto header_names = std::to_array<std::string_view>(
    {"if-match", "if-none-match", "if-modified-since", "if-unmodified-since", "if-range", "range",
     "host", "accept", "accept-encoding", "authorization", "origin",
     "access-control-request-method", "access-control-request-headers", "sec-fetch-mode", "referer",
     "user-agent", "x-forwarded-for", "x-forwarded-proto", "expect"});

std::optional<HeaderId> find_header_id(std::string_view name);

// Memory for text that is derived from a request, such as a decoded path.
using Scratch = std::pmr::memory_resource;

std::string_view concatenate(std::initializer_list<std::string_view> parts, Scratch& scratch);

// The request line and headers, for any HTTP version. It owns no text: the views point into the
// input buffer or the stream's arena.
class RequestHead {
 public:
  void set_method(std::string_view name);

  // Indexes a header, and joins a repeated one with a comma. Returns `ok`, or the status that
  // rejects the request: a second Host, or more repetition than any client needs.
  Status index_header(HeaderId id, std::string_view value, Scratch& scratch);

  bool has(HeaderId id) const { return (present_ & to_bit(id)) != 0; }
  std::string_view operator[](HeaderId id) const {
    const auto index = static_cast<std::size_t>(id);
    return has(id) ? std::string_view(value_starts_[index], value_sizes_[index])
                   : std::string_view();
  }
  bool has_condition_or_range() const {
    return (present_ & (to_bit(HeaderId::range) * 2 - 1)) != 0;
  }
  bool is_safe_method() const { return method >= Method::get && method <= Method::options; }
  bool is_idempotent_method() const {
    return is_safe_method() || method == Method::put || method == Method::delete_;
  }
  bool expects_continue() const;

  // Forgets every header that the access log does not print.
  void keep_only_logged_headers() {
    header_lines = {};
    present_ &= to_bit(HeaderId::host) | to_bit(HeaderId::referer) | to_bit(HeaderId::user_agent);
  }

  // Calls `visit(std::string_view&)` for each view, so that the text can be moved.
  void for_each_view(auto visit) {
    visit(method_name);
    visit(target);
    visit(header_lines);
    for (std::uint32_t bits = present_; bits != 0; bits &= bits - 1) {
      const auto id = static_cast<HeaderId>(std::countr_zero(bits));
      std::string_view value = (*this)[id];
      visit(value);
      set_value(id, value);
    }
  }

  std::string_view method_name;
  std::string_view target;
  std::string_view header_lines;  // every header, as received; see for_each_header
  Method method = Method::other;
  Version version = Version::http_1_1;
  bool keep_alive = false;  // HTTP/1 may read another request after this one
  bool has_body = false;
  bool wants_websocket = false;  // a valid request to switch the connection to WebSocket
  std::optional<std::uint64_t> content_length;

 private:
  static constexpr std::uint32_t to_bit(HeaderId id) { return 1U << static_cast<unsigned>(id); }

  void set_value(HeaderId id, std::string_view value) {
    value_starts_[static_cast<std::size_t>(id)] = value.data();
    value_sizes_[static_cast<std::size_t>(id)] = static_cast<std::uint16_t>(value.size());
    present_ |= to_bit(id);
  }

  std::uint32_t present_ = 0;
  std::uint32_t joined_size_ = 0;
  std::uint8_t repeat_count_ = 0;
  // Uninitialised until their header is present, since most never are.
  std::array<std::uint16_t, header_names.size()> value_sizes_;
  std::array<const char*, header_names.size()> value_starts_;
};

}  // namespace prws::http
