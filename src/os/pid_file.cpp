#include "prws/os/pid_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <stdexcept>

#include "prws/os/file.hpp"

namespace prws::os {

PidFile PidFile::lock(const std::string& path) {
  for (;;) {
    Descriptor fd(
        check_syscall(::open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644),
                      "cannot open the pid file " + path));
    if (::flock(fd.get(), LOCK_EX | LOCK_NB) != 0) {
      const std::string holder = read_file(path);
      throw std::runtime_error(fmt::format("prws is already running: process {} holds {}",
                                           holder.substr(0, holder.find('\n')), path));
    }
    // The previous holder may have unlinked the file between the open and the lock.
    if (stat_file(fd.get()).value_or(FileInfo()).links > 0) return {path, std::move(fd)};
  }
}

void PidFile::write_own_pid() const {
  if (!fd) return;
  const std::string line = fmt::format("{}\n", ::getpid());
  const std::string context = "cannot write the pid file " + path;
  check_syscall(static_cast<int>(::pwrite(fd.get(), line.data(), line.size(), 0)), context);
  check_syscall(::ftruncate(fd.get(), static_cast<off_t>(line.size())), context);
}

// After privileges are dropped the unlink may fail, but the truncation still works.
void PidFile::remove() {
  if (fd && ::ftruncate(fd.get(), 0) == 0) ::unlink(path.c_str());
  fd = {};
}

}  // namespace prws::os
