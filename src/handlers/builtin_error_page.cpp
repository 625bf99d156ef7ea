#include "prws/handlers/builtin_error_page.hpp"

#include <array>

#include "prws/http/codings.hpp"
#include "prws/util/text.hpp"

namespace prws::handlers {
namespace {

// The meta elements keep the page readable if a Content-Security-Policy blocks the inline style.
constexpr std::string_view error_page_head =
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
    "<meta name=\"color-scheme\" content=\"light dark\">\n"
    "<style>body{font:1.125rem/1.5 system-ui,sans-serif;max-width:34rem;margin:18vh auto 0;"
    "padding:0 1.5rem}h1{font-size:1.75rem;line-height:1.2}</style>\n";

constexpr std::string_view get_error_explanation(http::Status status) {
  using enum http::Status;
  switch (status) {
    case unauthorized:
      return "This page needs a valid user name and password.";
    case forbidden:
      return "You do not have access to this page.";
    case not_found:
      return "There is no page at this address.";
    case gone:
      return "This page has been removed.";
    case request_timeout:
      return "The request did not arrive in time. Try again.";
    case content_too_large:
      return "The upload is larger than this site accepts.";
    case too_many_requests:
      return "You have sent too many requests. Try again shortly.";
    case head_too_large:
      return "The request is too large. Clearing this site's cookies may help.";
    case bad_gateway:
    case unavailable:
    case gateway_timeout:
      return "This site is temporarily unavailable. Try again later.";
    default:
      return status < internal_error ? "The server cannot accept this request."
                                     : "The server could not complete this request.";
  }
}

struct BuiltinErrorPage {
  constexpr explicit BuiltinErrorPage(http::Status status) {
    const std::string_view title = http::get_status_text(status);
    for (const std::string_view part : std::initializer_list<std::string_view>{
             error_page_head, "<title>", title, "</title>\n<h1>", title, "</h1>\n<p>",
             get_error_explanation(status), "</p>\n"}) {
      for (const char c : part) text[size++] = c;
    }
  }

  std::array<char, 576> text{};
  std::size_t size = 0;
};

// Pages are built at compile time, so that a response needs neither a copy nor an allocation.
template <http::Status status>
std::optional<std::string_view> get_constant_error_page() {
  if constexpr (http::is_error(status)) {
    static constexpr BuiltinErrorPage page(status);
    return std::string_view(page.text.data(), page.size);
  }
  return std::nullopt;
}

std::optional<std::string_view> find_constant_error_page(http::Status status) {
  switch (status) {
#define PRWS_ROW(name, code, reason) \
  case http::Status::name:           \
    return get_constant_error_page<http::Status::name>();
    PRWS_STATUSES(PRWS_ROW)
#undef PRWS_ROW
  }
  return std::nullopt;
}

}  // namespace

bool accepts_html(std::string_view accept) {
  while (!accept.empty()) {
    std::string_view element = util::take_until(accept, ',');
    if (util::equals_ignore_case(util::trim_whitespace(util::take_until(element, ';')),
                                 "text/html"))
      return http::parse_qvalue(element) > 0;
  }
  return false;
}

std::optional<std::string_view> format_builtin_error_page(http::Status status,
                                                          std::string_view detail,
                                                          http::Scratch& scratch) {
  const std::optional<std::string_view> page = find_constant_error_page(status);
  if (!page || detail.empty()) return page;
  if (detail.find_first_of("<&") != std::string_view::npos) return std::nullopt;
  return http::concatenate({*page, "<p>Reason", detail, "</p>\n"}, scratch);
}

}  // namespace prws::handlers
