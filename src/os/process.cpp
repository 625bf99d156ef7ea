#include "prws/os/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>

namespace prws::os {

SignalDescriptor::SignalDescriptor(std::initializer_list<int> signal_numbers) {
  ::sigemptyset(&set_);
  for (const int signal_number : signal_numbers) ::sigaddset(&set_, signal_number);
  block_in_this_thread();
  fd_ = Descriptor(check_syscall(::signalfd(-1, &set_, SFD_NONBLOCK | SFD_CLOEXEC), "signalfd"));
}

void SignalDescriptor::block_in_this_thread() const {
  ::pthread_sigmask(SIG_BLOCK, &set_, nullptr);
}

std::optional<int> SignalDescriptor::read_signal() const {
  signalfd_siginfo signal{};
  if (::read(get_fd(), &signal, sizeof signal) != sizeof signal) return std::nullopt;
  return signal.ssi_signo;
}

User User::find_by_name(const std::string& name) {
  const passwd* entry = ::getpwnam(name.c_str());
  if (entry == nullptr) {
    throw std::runtime_error(fmt::format("user: there is no user \"{}\"", name));
  }
  return {name, entry->pw_uid, entry->pw_gid};
}

void User::switch_process_user() const {
  if (::getuid() == id && ::geteuid() == id) return;
  const std::string context = fmt::format("user: only root can become \"{}\"", name);
  check_syscall(::initgroups(name.c_str(), group), context);
  check_syscall(::setgid(group), context);
  check_syscall(::setuid(id), context);
}

Pipe::Pipe() {
  std::array<int, 2> fds{};
  check_syscall(::pipe2(fds.data(), O_CLOEXEC), "pipe");
  read_end = Descriptor(fds[0]);
  write_end = Descriptor(fds[1]);
}

bool wait_for_input(int fd, Instant deadline) {
  pollfd entry{fd, POLLIN, 0};
  while (::poll(&entry, 1,
                static_cast<int>(std::clamp<Duration>(deadline - Clock::now(), 0s, 1h) / 1ms) +
                    1) <= 0) {
    if (Clock::now() >= deadline) return false;
  }
  return true;
}

pid_t fork_session() {
  const pid_t child = check_syscall(::fork(), "fork");
  if (child == 0) ::setsid();
  return child;
}

void detach_standard_streams() {
  const Descriptor null_device(check_syscall(::open("/dev/null", O_RDWR | O_CLOEXEC), "/dev/null"));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    ::dup2(null_device.get(), stream);
  }
}

std::string get_program_path() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): getauxval returns the pointer as an integer
  return std::filesystem::absolute(reinterpret_cast<const char*>(::getauxval(AT_EXECFN)));
}

pid_t spawn_process(const std::string& program, const std::vector<std::string>& arguments,
                    const std::string& environment_entry, std::span<const int> inherited_fds) {
  const auto to_pointer = [](const std::string& text) { return const_cast<char*>(text.c_str()); };
  std::vector<char*> argv{to_pointer(program)};
  std::ranges::transform(arguments, std::back_inserter(argv), to_pointer);
  argv.push_back(nullptr);
  std::vector<char*> environment{to_pointer(environment_entry)};
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    environment.push_back(*inherited);
  }
  environment.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (const int fd : inherited_fds) {
    ::posix_spawn_file_actions_adddup2(&actions, fd, fd);  // clears FD_CLOEXEC
  }
  pid_t child = 0;
  const int error =
      ::posix_spawn(&child, program.c_str(), &actions, nullptr, argv.data(), environment.data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot run " + program);
  return child;
}

std::string kill_and_reap(pid_t child) {
  int status = 0;
  ::kill(child, SIGKILL);
  ::waitpid(child, &status, 0);
  return WIFEXITED(status) ? fmt::format("exit status {}", WEXITSTATUS(status))
                           : fmt::format("signal {}", WTERMSIG(status));
}

Descriptor adopt_descriptor(int fd) {
  check_syscall(::fcntl(fd, F_SETFD, FD_CLOEXEC), "an inherited descriptor");
  return Descriptor(fd);
}

}  // namespace prws::os
