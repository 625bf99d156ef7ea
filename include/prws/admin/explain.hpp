#pragma once

#include <string>
#include <vector>

#include "prws/config/settings.hpp"

namespace prws::admin {

class Control;

struct ExplainRequest {
  std::string url;  // absolute, or only a path
  std::string method = "GET";
  std::vector<std::string> headers = {};
  std::string client = "127.0.0.1";
};

// Passes one request through the server's own code, with a private cache, and describes the result.
// With `control`, it also describes the running server's cached response.
std::string explain(const config::Settings& settings, const ExplainRequest& request,
                    Control* control = nullptr);

}  // namespace prws::admin
