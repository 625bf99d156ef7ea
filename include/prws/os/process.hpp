#pragma once

#include <sys/types.h>

#include <csignal>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "prws/os/clock.hpp"
#include "prws/os/descriptor.hpp"

// These functions throw std::system_error.
namespace prws::os {

// Blocks the given signals in this thread and in the threads that it starts, and delivers them
// through a signalfd.
class SignalDescriptor {
 public:
  SignalDescriptor(std::initializer_list<int> signal_numbers);
  void block_in_this_thread() const;

  int get_fd() const { return fd_.get(); }
  std::optional<int> read_signal() const;

 private:
  sigset_t set_{};
  Descriptor fd_;
};

struct User {
  std::string name;
  uid_t id = 0;
  gid_t group = 0;

  // Throws std::runtime_error if the user does not exist.
  static User find_by_name(const std::string& name);

  // Permanently sets the process's user and groups. Does nothing if it already runs as this user.
  void switch_process_user() const;
};

struct Pipe {
  Pipe();
  Descriptor read_end;
  Descriptor write_end;
};

// Returns false if `deadline` passes before `fd` is readable.
bool wait_for_input(int fd, Instant deadline);

// Forks, and starts a new session in the child. Returns the child's pid in the parent, and 0 in the
// child.
pid_t fork_session();

// Redirects standard input, output and error to /dev/null.
void detach_standard_streams();

// The path that was passed to execve, with symlinks unresolved, so that an upgrade follows a
// replaced symlink.
std::string get_program_path();

// Starts `program` with `environment_entry` added to the environment and `inherited_fds` open.
pid_t spawn_process(const std::string& program, const std::vector<std::string>& arguments,
                    const std::string& environment_entry, std::span<const int> inherited_fds);

// Kills `child` if it is still running, and returns its exit status or signal as text.
std::string kill_and_reap(pid_t child);

// Takes ownership of a descriptor that was inherited through exec.
Descriptor adopt_descriptor(int fd);

}  // namespace prws::os
