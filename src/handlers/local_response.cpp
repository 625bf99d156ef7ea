#include "prws/handlers/local_response.hpp"

#include <memory>

#include "prws/handlers/builtin_error_page.hpp"

namespace prws::handlers {
namespace {

struct StatusBody {
  std::string_view header_lines;
  std::string_view text;
};

StatusBody build_status_body(http::Stream& stream, std::string_view detail) {
  const http::Status status = stream.response.status;
  if (http::is_error(status) && accepts_html(stream.request[http::HeaderId::accept])) {
    if (const auto page = format_builtin_error_page(status, detail, stream.arena))
      return {"Content-Type: text/html; charset=utf-8\r\nVary: Accept\r\n", *page};
  }
  return {http::is_error(status) ? "Content-Type: text/plain; charset=utf-8\r\nVary: Accept\r\n"
                                 : "Content-Type: text/plain; charset=utf-8\r\n",
          http::concatenate({http::get_status_text(status), detail, "\n"}, stream.arena)};
}

}  // namespace

void set_local_response(http::Stream& stream, http::Status status, std::string_view detail) {
  PRWS_ASSERT(stream.state < http::Stream::State::sending);
  stream.discard_request_body();
  std::construct_at(&stream.response);
  stream.response_body.reset();
  stream.response.status = status;
  stream.response.add_headers(headers_without_policy);
  add_status_headers(stream);
  set_status_body(stream, detail);
  stream.state = http::Stream::State::response_ready;
}

void add_status_headers(http::Stream& stream) {
  const http::Status status = stream.response.status;
  if (status == http::Status::no_content || status == http::Status::method_not_allowed) {
    stream.response.add_headers("Allow: GET, HEAD, OPTIONS\r\n");
  } else if (status == http::Status::too_many_requests || status == http::Status::unavailable) {
    stream.response.add_headers("Retry-After: 1\r\n");
  }
}

void set_status_body(http::Stream& stream, std::string_view detail) {
  if (!stream.response.allows_body()) return;
  const auto [header_lines, text] = build_status_body(stream, detail);
  stream.response.add_headers(header_lines);
  stream.response.content_length = text.size();
  if (stream.request.method != http::Method::head) stream.response_body.set_memory(text);
}

}  // namespace prws::handlers
