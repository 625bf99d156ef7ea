#include "prws/webstone/response_reader.hpp"

#include <fmt/format.h>

#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>

#include "prws/net/socket.hpp"

namespace prws::webstone {
namespace {

constexpr std::uint32_t max_head_size = 64 << 10;

}  // namespace

std::optional<ResponseReader::Validation> ResponseReader::read(
    int socket, std::optional<std::uint64_t> listed_size) {
  for (std::array<char, 1024> buffer;;) {
    const ssize_t size =
        status_ == 0 ? net::receive_bytes(socket, buffer) : net::skip_bytes(socket);
    if (size == -EAGAIN) return std::nullopt;
    if (size < 0) return Validation{Failure::reset, os::describe_errno(static_cast<int>(-size))};
    if (size == 0) return validate_response(listed_size);
    bytes_ += static_cast<std::uint64_t>(size);
    if (status_ != 0) continue;
    head_.append(buffer.data(), static_cast<std::size_t>(size));
    if (!parse_head()) return Validation{Failure::status, "the response is not HTTP"};
  }
}

// Returns false if the input is not a valid response.
bool ResponseReader::parse_head() {
  namespace beast = boost::beast::http;
  beast::response_parser<beast::empty_body> parser;
  parser.header_limit(max_head_size);
  parser.body_limit(UINT64_MAX);
  boost::system::error_code error;
  head_size_ = parser.put(boost::asio::buffer(head_), error);
  if (error) return error == beast::error::need_more;
  status_ = parser.get().result_int();
  if (const auto length = parser.content_length()) content_length_ = *length;
  return status_ != 0;
}

ResponseReader::Validation ResponseReader::validate_response(
    std::optional<std::uint64_t> listed_size) const {
  if (status_ == 0) return {Failure::reset, "the connection closed before the end of the headers"};
  if (status_ != 200) return {Failure::status, fmt::format("the status is {}", status_)};
  const std::uint64_t size = bytes_ - head_size_;
  for (const auto& [expected, source] :
       {std::pair(content_length_, "Content-Length"), std::pair(listed_size, "the list")}) {
    if (expected && expected != size) {
      return {Failure::length,
              fmt::format("the body has {} bytes, and {} says {}", size, source, *expected)};
    }
  }
  return {};
}

}  // namespace prws::webstone
