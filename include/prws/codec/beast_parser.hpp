#pragma once

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <string_view>

namespace prws::codec {

// Beast's parser, with a default for each callback.
template <bool is_request>
class BeastParser : public boost::beast::http::basic_parser<is_request> {
 protected:
  using Text = boost::beast::string_view;
  using ErrorCode = boost::beast::error_code;

  // NOLINTBEGIN(readability-named-parameter)
  void on_request_impl(boost::beast::http::verb, Text, Text, int, ErrorCode&) override {}
  void on_response_impl(int, Text, int, ErrorCode&) override {}
  void on_field_impl(boost::beast::http::field, Text, Text, ErrorCode&) override {}
#if BOOST_VERSION >= 109000
  void on_trailer_field_impl(boost::beast::http::field, Text, Text, ErrorCode&) override {}
#endif
  void on_header_impl(ErrorCode&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, ErrorCode&) override {}
  std::size_t on_body_impl(Text, ErrorCode&) override { return 0; }
  void on_chunk_header_impl(std::uint64_t, Text, ErrorCode&) override {}
  std::size_t on_chunk_body_impl(std::uint64_t, Text, ErrorCode&) override { return 0; }
  void on_finish_impl(ErrorCode&) override {}
  // NOLINTEND(readability-named-parameter)
};

// Whether a header that Beast has parsed from `input` spans several lines. Beast unfolds a value
// into a buffer of its own, unless the first line of the value is empty.
inline bool is_folded(std::string_view name, std::string_view value, std::string_view input) {
  if (std::less()(value.data(), name.end()) || std::greater()(value.data(), input.end()))
    return true;
  return value.data() - name.end() > 2 && std::find(name.end(), value.data(), '\n') != value.data();
}

}  // namespace prws::codec
