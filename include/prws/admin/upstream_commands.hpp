#pragma once

#include "prws/admin/control.hpp"
#include "prws/admin/result_format.hpp"

namespace prws::admin {

// Lists the upstream servers, or changes upstream.disabled. `arguments` is empty, or "disable" or
// "enable" and a server.
Json run_upstreams(Control& control, std::string_view arguments);

}  // namespace prws::admin
