#pragma once

#include <termios.h>

#include <string>
#include <string_view>

namespace prws::os {

// Switches the terminal to the alternate screen and unbuffered input until it is destroyed.
class Terminal {
 public:
  struct Size {
    std::size_t columns = 80;
    std::size_t rows = 24;
  };

  // Throws std::runtime_error if standard input or output is not a terminal.
  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  static Size get_size();
  static void write(std::string_view text);

  // Call when standard input is readable. Returns an empty string after a hangup.
  static std::string read_keys();

 private:
  termios saved_attributes_{};
};

}  // namespace prws::os
