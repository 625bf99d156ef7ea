#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "prws/admin/control.hpp"

namespace prws::admin {

struct CommandResult {
  bool ok = true;
  std::string text;  // complete lines

  // Returns "ok SIZE" or "error SIZE" on one line, followed by SIZE bytes of text.
  std::string serialize() const;
};

// `line` is a command and its arguments. If its first or last word is "--json", the result is JSON.
CommandResult run_command(Control& control, std::string_view line);

struct CommandHelp {
  std::string usage;
  std::string_view help;
};

std::vector<CommandHelp> list_command_help();

}  // namespace prws::admin
