#pragma once

#include <cstdint>
#include <string_view>

namespace prws::http {

// The statuses that have a reason phrase. A Status can hold any other code too.
#define PRWS_STATUSES(ROW)                                     \
  ROW(continue_, 100, "Continue")                              \
  ROW(switching_protocols, 101, "Switching Protocols")         \
  ROW(early_hints, 103, "Early Hints")                         \
  ROW(ok, 200, "OK")                                           \
  ROW(created, 201, "Created")                                 \
  ROW(accepted, 202, "Accepted")                               \
  ROW(non_authoritative, 203, "Non-Authoritative Information") \
  ROW(no_content, 204, "No Content")                           \
  ROW(reset_content, 205, "Reset Content")                     \
  ROW(partial_content, 206, "Partial Content")                 \
  ROW(multi_status, 207, "Multi-Status")                       \
  ROW(multiple_choices, 300, "Multiple Choices")               \
  ROW(moved_permanently, 301, "Moved Permanently")             \
  ROW(found, 302, "Found")                                     \
  ROW(see_other, 303, "See Other")                             \
  ROW(not_modified, 304, "Not Modified")                       \
  ROW(temporary_redirect, 307, "Temporary Redirect")           \
  ROW(permanent_redirect, 308, "Permanent Redirect")           \
  ROW(bad_request, 400, "Bad Request")                         \
  ROW(unauthorized, 401, "Unauthorized")                       \
  ROW(payment_required, 402, "Payment Required")               \
  ROW(forbidden, 403, "Forbidden")                             \
  ROW(not_found, 404, "Not Found")                             \
  ROW(method_not_allowed, 405, "Method Not Allowed")           \
  ROW(not_acceptable, 406, "Not Acceptable")                   \
  ROW(request_timeout, 408, "Request Timeout")                 \
  ROW(conflict, 409, "Conflict")                               \
  ROW(gone, 410, "Gone")                                       \
  ROW(length_required, 411, "Length Required")                 \
  ROW(precondition_failed, 412, "Precondition Failed")         \
  ROW(content_too_large, 413, "Content Too Large")             \
  ROW(uri_too_long, 414, "URI Too Long")                       \
  ROW(unsupported_media_type, 415, "Unsupported Media Type")   \
  ROW(range_not_satisfiable, 416, "Range Not Satisfiable")     \
  ROW(expectation_failed, 417, "Expectation Failed")           \
  ROW(misdirected_request, 421, "Misdirected Request")         \
  ROW(unprocessable_content, 422, "Unprocessable Content")     \
  ROW(upgrade_required, 426, "Upgrade Required")               \
  ROW(too_many_requests, 429, "Too Many Requests")             \
  ROW(head_too_large, 431, "Request Header Fields Too Large")  \
  ROW(internal_error, 500, "Internal Server Error")            \
  ROW(not_implemented, 501, "Not Implemented")                 \
  ROW(bad_gateway, 502, "Bad Gateway")                         \
  ROW(unavailable, 503, "Service Unavailable")                 \
  ROW(gateway_timeout, 504, "Gateway Timeout")                 \
  ROW(version_not_supported, 505, "HTTP Version Not Supported")

enum class Status : std::uint16_t {
#define PRWS_ROW(name, code, reason) name = (code),
  PRWS_STATUSES(PRWS_ROW)
#undef PRWS_ROW
};

constexpr unsigned to_code(Status status) { return static_cast<unsigned>(status); }
constexpr bool allows_body(Status status) {
  return status >= Status::ok && status != Status::no_content && status != Status::not_modified;
}
constexpr bool is_error(Status status) { return status >= Status::bad_request; }

// "HTTP/1.1 404 Not Found\r\n", or empty for a code that is not in the table.
constexpr std::string_view get_status_line(Status status) {
  switch (status) {
#define PRWS_ROW(name, code, reason) \
  case Status::name:                 \
    return "HTTP/1.1 " #code " " reason "\r\n";
    PRWS_STATUSES(PRWS_ROW)
#undef PRWS_ROW
  }
  return {};
}

// "404 Not Found"
constexpr std::string_view get_status_text(Status status) {
  constexpr std::size_t start = std::string_view("HTTP/1.1 ").size();
  const std::string_view line = get_status_line(status);
  return line.empty() ? line : line.substr(start, line.size() - start - 2);
}

}  // namespace prws::http
