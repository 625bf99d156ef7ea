#pragma once

#include <string>
#include <vector>

#include "prws/admin/stats_snapshot.hpp"
#include "prws/os/terminal.hpp"

namespace prws::admin {

// Runs `prws top` until the user quits.
void run_top(const std::string& socket);

struct TopView {
  StatsSnapshot before;
  StatsSnapshot after;
  std::size_t selected = 0;
  std::string message;
  bool shows_legend = false;  // the full legend, in place of the statistics
};

// Returns at most `size.rows` lines, with ANSI colour codes.
std::vector<std::string> render_top(const TopView& view, os::Terminal::Size size);

}  // namespace prws::admin
