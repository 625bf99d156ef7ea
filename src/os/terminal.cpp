#include "prws/os/terminal.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>

#include "prws/os/descriptor.hpp"

namespace prws::os {

Terminal::Terminal() {
  if (::isatty(STDOUT_FILENO) == 0 || ::tcgetattr(STDIN_FILENO, &saved_attributes_) != 0) {
    throw std::runtime_error("top needs a terminal; scripts can use `prws ctl --json stages`");
  }
  termios raw = saved_attributes_;
  raw.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  raw.c_cc[VSUSP] = _POSIX_VDISABLE;  // suspending would leave the alternate screen active
  ::tcsetattr(STDIN_FILENO, TCSANOW, &raw);
  write("\x1b[?1049h\x1b[?25l\x1b[?7l");  // alternate screen, hidden cursor, no line wrapping
}

Terminal::~Terminal() {
  write("\x1b[?7h\x1b[?25h\x1b[?1049l");
  ::tcsetattr(STDIN_FILENO, TCSAFLUSH, &saved_attributes_);
}

Terminal::Size Terminal::get_size() {
  winsize window{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col == 0) return {};
  return {window.ws_col, window.ws_row};
}

void Terminal::write(std::string_view text) { write_all(STDOUT_FILENO, text); }

std::string Terminal::read_keys() {
  std::string keys(256, '\0');
  keys.resize(static_cast<std::size_t>(
      std::max<ssize_t>(::read(STDIN_FILENO, keys.data(), keys.size()), 0)));
  return keys;
}

}  // namespace prws::os
