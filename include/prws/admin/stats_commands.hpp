#pragma once

#include <string_view>

#include "prws/admin/control.hpp"
#include "prws/admin/result_format.hpp"

// The admin commands that report statistics. The command table is in commands.cpp.
namespace prws::admin {

Json run_stages(Control& control, std::string_view arguments);
Json run_threads(Control& control, std::string_view arguments);
Json run_stats(Control& control, std::string_view arguments);
Json run_sample(Control& control, std::string_view arguments);
Json run_cache(Control& control, std::string_view action);

}  // namespace prws::admin
