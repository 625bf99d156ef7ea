#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "prws/routing/upstream_options.hpp"

namespace prws::config {

// The acme.* options. The option table describes them.
struct AcmeSettings {
  bool agree_tos{};
  std::string email;
  std::string directory;
  std::string ca_file;
};

// acme.directory, or a URL that the CA has sent.
struct HttpsUrl {
  static std::optional<HttpsUrl> parse(std::string_view text);

  routing::UpstreamUrl origin;
  std::string target;  // the path and the query
};

}  // namespace prws::config
