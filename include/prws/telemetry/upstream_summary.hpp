#pragma once

#include <string_view>

#include "prws/os/clock.hpp"

namespace prws::telemetry {

// What the access log says about a request to an upstream.
struct UpstreamSummary {
  std::string_view address;  // empty if no server was selected
  unsigned status = 0;       // 0 if the upstream sent none
  Duration duration{};
  std::string_view error;  // a literal
};

}  // namespace prws::telemetry
