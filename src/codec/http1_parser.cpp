#include "prws/codec/http1_parser.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "prws/codec/beast_parser.hpp"
#include "prws/http/header_lines.hpp"
#include "prws/util/text.hpp"

namespace prws::codec {
namespace {

namespace beast = boost::beast;
using http::RequestHead;
using http::Scratch;
using http::Status;

// Beast checks the syntax. This stores the result, and adds the rules that Beast omits.
class HeadParser final : public BeastParser<true> {
 public:
  HeadParser(std::string_view input, RequestHead& request, Scratch& scratch)
      : input_(input), request_(request), scratch_(scratch) {
    header_limit(2 * http::max_head_size + 1);  // parse_head limits the bytes as they were received
    skip(true);
  }

  // Flattened, because GCC does not inline the parts of Beast that two parsers share.
  [[gnu::flatten]] ParsedHead parse() {
    ErrorCode error;
    const std::size_t size = put(boost::asio::buffer(input_), error);
    if (error) return {error != beast::http::error::need_more, error_status_};
    const char* const headers = request_.target.end() + std::string_view(" HTTP/1.1\r\n").size();
    request_.header_lines = {headers, input_.data() + size - 2};
    return {true, check_framing(), size};
  }

 private:
  Status check_framing() {
    if (const auto length = content_length()) request_.content_length = *length;
    request_.has_body = has_transfer_coding_ || request_.content_length.value_or(0) > 0;
    request_.keep_alive = keep_alive();
    const bool is_http_1_0 = request_.version == http::Version::http_1_0;
    request_.wants_websocket = names_websocket_ && upgrade() && !is_http_1_0 &&
                               request_.method == http::Method::get && !request_.has_body;
    if (has_transfer_coding_ && is_http_1_0) return Status::bad_request;
    return is_http_1_0 || request_.has(http::HeaderId::host) ? Status::ok : Status::bad_request;
  }

  void on_request_impl(beast::http::verb /*verb*/, Text method, Text target, int version,
                       ErrorCode& /*error*/) override {
    request_.set_method(method);
    request_.target = target;
    request_.version = version == 10 ? http::Version::http_1_0 : http::Version::http_1_1;
  }

  void on_field_impl(beast::http::field field, Text name, Text value, ErrorCode& error) override {
    // Beast accepts folded lines, and takes a malformed list that starts with chunked for chunked.
    const bool is_invalid_coding =
        field == beast::http::field::transfer_encoding &&
        (std::exchange(has_transfer_coding_, true) || !util::equals_ignore_case(value, "chunked"));
    const bool is_repeated_length = field == beast::http::field::content_length &&
                                    (std::exchange(has_length_, true) || value.contains(','));
    if (field == beast::http::field::upgrade)
      names_websocket_ = http::has_token(value, "websocket");
    if (is_invalid_coding || is_repeated_length || is_folded(name, value, input_)) {
      error = beast::http::error::bad_value;
    } else if (const auto id = http::find_header_id(name)) {
      const Status status = request_.index_header(*id, value, scratch_);
      if (status == Status::ok) return;
      error_status_ = status;
      error = beast::http::error::bad_value;
    }
  }

  std::string_view input_;
  RequestHead& request_;
  Scratch& scratch_;
  Status error_status_ = Status::bad_request;
  bool has_transfer_coding_ = false;
  bool has_length_ = false;
  bool names_websocket_ = false;
};

// The two digits of a request line that ends in "HTTP/x.y".
std::optional<std::pair<char, char>> parse_version(std::string_view line) {
  constexpr std::string_view pattern = " HTTP/x.y";
  if (line.size() < pattern.size()) return std::nullopt;
  line.remove_prefix(line.size() - pattern.size());
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (!line.starts_with(" HTTP/") || !is_digit(line[6]) || line[7] != '.' || !is_digit(line[8])) {
    return std::nullopt;
  }
  return std::pair(line[6], line[8]);
}

// Beast requires CRLF, and HTTP/1.0 or 1.1. This parses a copy in which bare LFs and later minor
// versions are normalised.
ParsedHead parse_normalized_head(std::string_view input, RequestHead& request, Scratch& scratch) {
  const std::string_view head = input.substr(0, find_head_end(input));
  const std::size_t size = head.size() + static_cast<std::size_t>(std::ranges::count(head, '\n'));
  const std::span buffer(static_cast<char*>(scratch.allocate(size + 1, 1)), size);
  const std::string_view normalized = copy_with_crlf(head, buffer);

  const std::string_view line = normalized.substr(0, normalized.find('\r'));
  const auto version = parse_version(line);
  if (version) {
    buffer[line.size() - 3] = '1';
    buffer[line.size() - 1] = std::min(version->second, '1');
  }
  request = {};
  ParsedHead parsed = HeadParser(normalized, request, scratch).parse();
  // The first error decides the status, so that it does not depend on how much input has arrived.
  // Here that is the version, if the request line is complete and otherwise valid.
  if (version && version->first != '1' && !request.target.empty()) {
    return {true, Status::version_not_supported};
  }
  parsed.size = head.size();
  return parsed;
}

// True if the target exceeds its limit before any other error occurs.
bool has_long_target(std::string_view input, Scratch& scratch) {
  const std::size_t start = input.find(' ') + 1;
  const std::string_view prefix = input.substr(0, start + http::max_target_size + 1);
  RequestHead request;
  return start > 0 && prefix.size() > start + http::max_target_size &&
         prefix.find_first_of(" \n", start) == prefix.npos &&
         !HeadParser(prefix, request, scratch).parse().complete;
}

}  // namespace

std::size_t find_head_end(std::string_view input) {
  for (std::size_t offset = input.find('\n'); offset != input.npos;
       offset = input.find('\n', offset + 1)) {
    if (input.substr(offset).starts_with("\n\n")) return offset + 2;
    if (input.substr(offset).starts_with("\n\r\n")) return offset + 3;
  }
  return input.npos;
}

std::string_view copy_with_crlf(std::string_view head, std::span<char> buffer) {
  std::size_t size = 0;
  for (const char c : head) {
    if (c == '\n' && (size == 0 || buffer[size - 1] != '\r')) buffer[size++] = '\r';
    buffer[size++] = c;
  }
  return {buffer.data(), size};
}

ParsedHead parse_head(std::string_view input, RequestHead& request, Scratch& scratch) {
  const bool is_at_limit = input.size() >= http::max_head_size;
  input = input.substr(0, http::max_head_size);
  std::size_t blank_size = 0;
  while (blank_size < input.size() && (input[blank_size] == '\r' || input[blank_size] == '\n'))
    ++blank_size;
  input.remove_prefix(blank_size);

  ParsedHead parsed = HeadParser(input, request, scratch).parse();
  if (parsed.complete && parsed.size == 0) parsed = parse_normalized_head(input, request, scratch);
  parsed.size += blank_size;

  if (parsed.status == Status::ok ? request.target.size() > http::max_target_size
                                  : has_long_target(input, scratch)) {
    return {true, Status::uri_too_long};
  }
  if (!parsed.complete && is_at_limit) return {true, Status::head_too_large};
  return parsed;
}

bool should_parse_again(std::string_view input, std::size_t scanned_size) {
  constexpr std::size_t stride = 1024;
  return scanned_size < stride || input.size() / stride != scanned_size / stride ||
         find_head_end(input.substr(scanned_size - 2)) != input.npos;
}

}  // namespace prws::codec
