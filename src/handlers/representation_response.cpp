#include "prws/handlers/representation_response.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>

#include "prws/handlers/file_body_producer.hpp"

namespace prws::handlers {
namespace {

std::string_view format_content_range(http::Range range, std::uint64_t total_size,
                                      http::Scratch& scratch) {
  std::array<char, 96> line;
  const char* const end =
      fmt::format_to(line.data(), FMT_COMPILE("Content-Range: bytes {}-{}/{}\r\n"), range.first,
                     range.end() - 1, total_size);
  return http::concatenate({{line.data(), end}}, scratch);
}

// A body cannot be made to contain its own hash or ETag, so either is a safe boundary.
std::string_view get_boundary(const files::Representation& representation) {
  const std::string_view etag = representation.validators.etag;
  return representation.metadata.upstream_etag ? representation.body->hash
                                               : etag.substr(1, etag.size() - 2);
}

void set_multipart_response(http::Stream& stream, const files::Representation& representation,
                            const http::Ranges& ranges) {
  const auto concatenate = [&](std::initializer_list<std::string_view> parts) {
    return http::concatenate(parts, stream.arena);
  };
  const std::string_view boundary = get_boundary(representation);
  stream.response.add_headers(representation.get_not_modified_headers());
  stream.response.add_headers(
      concatenate({"Content-Type: multipart/byteranges; boundary=", boundary, "\r\n"}));
  std::vector<BodyPart> parts;
  for (const http::Range& range : ranges) {
    parts.push_back(
        {concatenate({parts.empty() ? "--" : "\r\n--", boundary,
                      "\r\nContent-Type: ", representation.metadata.content_type, "\r\n",
                      format_content_range(range, representation.body->size, stream.arena),
                      "\r\n"}),
         range});
  }
  parts.push_back({concatenate({"\r\n--", boundary, "--\r\n"}), {}});
  stream.response.content_length = 0;
  for (const BodyPart& part : parts)
    *stream.response.content_length += part.text.size() + part.range.size;
  stream.response_body.set_producer(
      create_file_body_producer(representation.body, std::move(parts)));
}

}  // namespace

void set_response_body(http::Stream& stream, const files::Representation& representation,
                       http::Range range) {
  stream.response.content_length = range.size;
  if (stream.request.method == http::Method::head) return;
  const std::shared_ptr<const files::Body>& body = representation.body;
  if (body->is_snapshot()) [[likely]] {
    const std::string_view bytes(body->bytes.data() + range.first, range.size);
    return body->extent ? stream.response_body.set_memory(bytes, body->extent->file.fd(),
                                                          body->extent->offset + range.first)
                        : stream.response_body.set_memory(bytes);
  }
  stream.response_body.set_producer(create_file_body_producer(body, {{{}, range}}));
}

http::Status set_conditional_response(http::Stream& stream,
                                      const files::Representation& representation,
                                      std::time_t date) {
  const http::RequestHead& request = stream.request;
  const std::uint64_t size = representation.body->size;
  const http::Status status = http::check_preconditions(request, representation.validators);
  if (status == http::Status::not_modified)
    stream.response.add_headers(representation.get_not_modified_headers());
  if (status != http::Status::ok) return status;

  const auto ranges = http::should_apply_range(request, representation.validators, date)
                          ? http::select_ranges(request[http::HeaderId::range], size)
                          : std::nullopt;
  if (!ranges) {
    set_whole_representation(stream, representation);
    return http::Status::ok;
  }
  if (ranges->empty()) {
    stream.response.add_headers(http::concatenate(
        {"Content-Range: bytes */", fmt::format_int(size).c_str(), "\r\n"}, stream.arena));
    return http::Status::range_not_satisfiable;
  }
  if (ranges->size() == 1) {
    stream.response.add_headers(representation.get_entity_headers());
    stream.response.add_headers(format_content_range(ranges->front(), size, stream.arena));
    set_response_body(stream, representation, ranges->front());
  } else {
    set_multipart_response(stream, representation, *ranges);
  }
  return http::Status::partial_content;
}

}  // namespace prws::handlers
