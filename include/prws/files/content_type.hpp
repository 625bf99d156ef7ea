#pragma once

#include <functional>
#include <string>

#include "prws/files/body.hpp"
#include "prws/routing/policy.hpp"

namespace prws::files {

struct ContentLabel {
  std::string content_type;
  std::string content_encoding;  // empty unless the file is stored encoded
  bool needs_charset = false;    // a built-in text type, whose charset depends on the content
};

// The Content-Type and Content-Encoding of the file at `url_path`. `has_file` tells whether a name
// exists in the same directory. May block.
ContentLabel select_content_label(const routing::Policy& policy, std::string_view url_path,
                                  const Body& body,
                                  const std::function<bool(const std::string&)>& has_file);

// Above `max_hashed_file_size`, only the start of the body is examined. May block.
bool is_utf8(const Body& body);

}  // namespace prws::files
