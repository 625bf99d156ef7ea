#include "prws/http/request_head.hpp"

#include <algorithm>
#include <bit>

#include "prws/http/header_name_index.hpp"
#include "prws/util/text.hpp"

namespace prws::http {
namespace {

constexpr unsigned max_header_repeats = 32;

// In the order of Method.
constexpr auto method_names = std::to_array<std::string_view>(
    {"", "GET", "HEAD", "OPTIONS", "POST", "PUT", "DELETE", "PATCH", "TRACE", "CONNECT"});

constexpr HeaderNameIndex header_id_index(header_names, std::identity());

}  // namespace

std::optional<HeaderId> find_header_id(std::string_view name) {
  const auto index = header_id_index.find_name(name);
  return index ? std::optional(static_cast<HeaderId>(*index)) : std::nullopt;
}

std::string_view concatenate(std::initializer_list<std::string_view> parts, Scratch& scratch) {
  std::size_t size = 1;
  for (const std::string_view part : parts) size += part.size();
  char* const start = static_cast<char*>(scratch.allocate(size, 1));
  char* end = start;
  for (const std::string_view part : parts) end += part.copy(end, part.size());
  return {start, end};
}

void RequestHead::set_method(std::string_view name) {
  method_name = name;
  if (name == "GET") [[likely]] {
    method = Method::get;
    return;
  }
  const auto* const found = std::ranges::find(method_names, name);
  method = found != method_names.end() ? static_cast<Method>(found - method_names.begin())
                                       : Method::other;
}

Status RequestHead::index_header(HeaderId id, std::string_view value, Scratch& scratch) {
  if (has(id)) [[unlikely]] {
    if (id == HeaderId::host || ++repeat_count_ > max_header_repeats) return Status::bad_request;
    joined_size_ += static_cast<std::uint32_t>((*this)[id].size() + value.size());
    if (joined_size_ > max_head_size) return Status::head_too_large;
    value = concatenate({(*this)[id], ", ", value}, scratch);
  }
  if (value.size() > UINT16_MAX) return Status::head_too_large;
  set_value(id, value);
  return Status::ok;
}

bool RequestHead::expects_continue() const {
  return version != Version::http_1_0 &&
         util::equals_ignore_case((*this)[HeaderId::expect], "100-continue");
}

}  // namespace prws::http
