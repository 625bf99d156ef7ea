#pragma once

#include <string>
#include <vector>

#include "prws/admin/commands.hpp"
#include "prws/os/clock.hpp"
#include "prws/os/descriptor.hpp"

namespace prws::admin {

// Returns this user's directory for sockets and pid files, and creates it if necessary. Throws
// std::runtime_error if another user could write to it.
std::string create_runtime_directory();

// Returns the connectable admin sockets in that directory and in /run/prws.
std::vector<std::string> find_admin_sockets();

// A client of the admin socket. Its methods throw std::runtime_error.
class Client {
 public:
  // If `path` is empty, connects to the only running server.
  explicit Client(std::string path);

  CommandResult send_command(std::string_view line, Duration timeout = 60s);

  // The server closes this connection after it has released all other resources.
  void wait_for_exit();

  const std::string& get_path() const { return path_; }

 private:
  void read_more(Duration timeout);

  std::string path_;
  os::Descriptor socket_;
  std::string input_;
};

}  // namespace prws::admin
