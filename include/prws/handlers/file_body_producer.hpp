#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "prws/files/body.hpp"
#include "prws/http/body_source.hpp"
#include "prws/http/ranges.hpp"

namespace prws::handlers {

// Text followed by a range of the file. Either may be empty.
struct BodyPart {
  std::string_view text;
  http::Range range;
};

// The body for a multipart response, or for a file that is served from its descriptor.
std::unique_ptr<http::BodyProducer> create_file_body_producer(
    std::shared_ptr<const files::Body> body, std::vector<BodyPart> parts);

}  // namespace prws::handlers
