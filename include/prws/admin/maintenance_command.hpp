#pragma once

#include "prws/admin/control.hpp"
#include "prws/admin/result_format.hpp"

namespace prws::admin {

// `maintenance [on|off [SITE]]`
Json run_maintenance(Control& control, std::string_view arguments);

}  // namespace prws::admin
