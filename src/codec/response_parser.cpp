#include "prws/codec/response_parser.hpp"

#include "prws/codec/beast_parser.hpp"
#include "prws/codec/http1_parser.hpp"

namespace prws::codec {
namespace {

class ResponseParser final : public BeastParser<false> {
 public:
  ResponseParser(std::string_view input, std::vector<http::Header>& headers)
      : input_(input), headers_(headers) {
    header_limit(2 * max_upstream_head_size + 1);
    body_limit(boost::none);
    skip(true);
    headers.clear();
  }

  [[gnu::flatten]] ParsedResponseHead parse() {
    ErrorCode error;
    const std::size_t size = put(boost::asio::buffer(input_), error);
    if (error == boost::beast::http::error::bad_content_length ||
        error == boost::beast::http::error::bad_transfer_encoding) {
      result_.error = "Content-Length is invalid, or conflicts with another framing header";
    } else if (result_.error.empty() && (error || size != input_.size())) {
      result_.error = "the status line or a header is malformed";
    }
    if (!result_.error.empty()) return result_;
    if (const auto length = content_length()) result_.content_length = *length;
    result_.headers = headers_;
    result_.keep_alive = keep_alive();
    return result_;
  }

 private:
  void on_response_impl(int code, Text /*reason*/, int version, ErrorCode& /*error*/) override {
    result_.status = static_cast<http::Status>(code);
    is_http_1_0_ = version == 10;
    if (code < 100 || code > 599) result_.error = "the status is not from 100 to 599";
  }

  void on_field_impl(boost::beast::http::field field, Text name, Text value,
                     ErrorCode& /*error*/) override {
    if (is_folded(name, value, input_)) result_.error = "a header is folded over several lines";
    if (field == boost::beast::http::field::transfer_encoding &&
        (std::exchange(result_.is_chunked, true) || is_http_1_0_ ||
         !util::equals_ignore_case(value, "chunked"))) {
      result_.error = "Transfer-Encoding is not a single \"chunked\" in HTTP/1.1";
    }
    headers_.push_back({name, value});
  }

  std::string_view input_;
  std::vector<http::Header>& headers_;
  ParsedResponseHead result_;
  bool is_http_1_0_ = false;
};

}  // namespace

ParsedResponseHead parse_response_head(std::string_view head) {
  thread_local std::vector<http::Header> headers;
  const ParsedResponseHead result = ResponseParser(head, headers).parse();
  if (result.error.empty()) [[likely]]
    return result;

  // Beast requires CRLF, and a space after the status code even if there is no reason phrase.
  constexpr std::size_t status_end = std::string_view("HTTP/1.1 200").size();
  thread_local std::string normalized;
  normalized.resize(2 * head.size());
  normalized.resize(copy_with_crlf(head, normalized).size());
  if (normalized.find('\r') == status_end) normalized.insert(status_end, 1, ' ');
  return ResponseParser(normalized, headers).parse();
}

}  // namespace prws::codec
