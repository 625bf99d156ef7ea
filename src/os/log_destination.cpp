#include "prws/os/log_destination.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "prws/util/number.hpp"

namespace prws::os {
namespace {

constexpr int max_symlink_depth = 40;

std::string get_log_error_context(const std::string& destination) {
  return "cannot open the log " + destination;
}

bool is_descriptor_directory(const std::filesystem::path& directory) {
  std::error_code ignored;
  return directory == "/dev/fd" || directory == "/proc/self/fd" ||
         std::filesystem::equivalent(directory, "/proc/self/fd", ignored);
}

// prws sets FD_CLOEXEC on every descriptor that it opens, so only an inherited one lacks it. Log
// lines must never be written to a client's socket or to the pid file.
bool is_inherited_and_writable(int fd) {
  return ::fcntl(fd, F_GETFD) == 0 && (::fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

}  // namespace

std::optional<int> find_named_descriptor(const std::string& destination) {
  if (destination == "stdout" || destination == "/dev/stdout") return STDOUT_FILENO;
  if (destination == "stderr" || destination == "/dev/stderr") return STDERR_FILENO;
  std::filesystem::path path = destination;
  std::error_code error;
  for (int depth = 0; depth < max_symlink_depth && !error; ++depth) {
    if (is_descriptor_directory(path.parent_path())) {
      return util::parse_number<int>(path.filename().string());
    }
    path = path.parent_path() / std::filesystem::read_symlink(path, error);
  }
  return std::nullopt;
}

Descriptor open_log_destination(const std::string& destination) {
  const std::string context = get_log_error_context(destination);
  if (const std::optional<int> fd = find_named_descriptor(destination)) {
    if (!is_inherited_and_writable(*fd)) {
      throw std::system_error(EBADF, std::generic_category(),
                              context + ", which is not an inherited, writable descriptor");
    }
    return Descriptor(check_syscall(::fcntl(*fd, F_DUPFD_CLOEXEC, 0), context));
  }
  // With O_NONBLOCK, opening a FIFO that has no reader fails instead of blocking.
  constexpr int flags = O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC | O_NONBLOCK;
  Descriptor log(check_syscall(::open(destination.c_str(), flags, 0640), context));
  ::fcntl(log.get(), F_SETFL, O_APPEND);
  return log;
}

void check_log_destination(const std::string& destination) {
  // The server inherits different descriptors from the process that checks its config.
  if (find_named_descriptor(destination)) return;
  const std::string directory = std::filesystem::path(destination).parent_path();
  if (::access(destination.c_str(), W_OK) == 0) return;
  check_syscall(errno == ENOENT ? ::access(directory.c_str(), W_OK | X_OK) : -1,
                get_log_error_context(destination));
}

}  // namespace prws::os
