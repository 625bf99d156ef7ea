#include "prws/daemon/init_wrapper.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <utility>

namespace prws::daemon {
namespace {

// Programs that run one command, and exit when it does.
constexpr auto wrapper_names = std::to_array<std::string_view>(
    {"ash", "bash", "busybox", "catatonit", "dash", "docker-init", "dumb-init", "podman-init",
     "runuser", "sh", "su", "sudo", "timeout", "tini", "tini-static", "zsh"});

struct ProcessInfo {
  std::string name = "unknown";
  pid_t parent = 0;
};

// Returns the defaults if /proc hides the process, or belongs to another PID namespace.
ProcessInfo read_process_info(pid_t pid) {
  std::error_code ignored;
  if (std::filesystem::read_symlink("/proc/self", ignored) != std::to_string(::getpid())) return {};
  std::string line;  // "PID (NAME) STATE PARENT ..."
  if (!std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line)) return {};
  const std::size_t name_start = line.find('(') + 1;
  const std::size_t name_end = line.rfind(')');
  ProcessInfo info{line.substr(name_start, name_end - name_start)};
  char state = 0;
  std::istringstream(line.substr(name_end + 1)) >> state >> info.parent;
  return info;
}

// A script that is executed directly has its own file name as the process name.
bool is_wrapper(pid_t pid) {
  std::error_code ignored;
  const std::string executable =
      std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), ignored).filename();
  return std::ranges::count(wrapper_names, read_process_info(pid).name) > 0 ||
         std::ranges::count(wrapper_names, executable) > 0;
}

bool is_in_initial_pid_namespace() {
  constexpr ino_t initial_namespace_inode = 0xEFFFFFFC;  // PROC_PID_INIT_INO
  struct stat info {};
  return ::stat("/proc/self/ns/pid", &info) == 0 && info.st_ino == initial_namespace_inode;
}

// A child that process 1 started is in its session or leads a new one. Any other is an orphan.
bool is_adopted_by_init(pid_t child) {
  const pid_t session = ::getsid(child);
  return session != child && session != ::getsid(1);
}

}  // namespace

std::optional<std::string> find_init_wrapper() {
  pid_t child = ::getpid();
  pid_t parent = ::getppid();
  while (parent > 1 && is_wrapper(parent)) {
    child = std::exchange(parent, read_process_info(parent).parent);
  }
  if (parent != 1 || is_adopted_by_init(child)) return std::nullopt;

  std::string name = read_process_info(1).name;
  if (is_wrapper(1)) return name;
  // An unknown program counts as a wrapper only if it started prws itself, in a container.
  const bool is_systemd = name == "systemd" || std::getenv("NOTIFY_SOCKET") != nullptr;
  if (is_systemd || child != ::getpid() || is_in_initial_pid_namespace()) return std::nullopt;
  return name;
}

}  // namespace prws::daemon
