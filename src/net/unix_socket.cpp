#include "prws/net/unix_socket.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "prws/os/file.hpp"

namespace prws::net {
namespace {

int call_with_path(int (*call)(int, const sockaddr*, socklen_t), int socket,
                   const std::string& path) {
  sockaddr_un address{AF_UNIX, {}};
  if (path.size() >= sizeof address.sun_path) {
    errno = ENAMETOOLONG;
    return -1;
  }
  path.copy(address.sun_path, path.size());
  return call(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

}  // namespace

os::Descriptor connect_unix(const std::string& path, bool is_blocking) {
  os::Descriptor socket(
      ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (is_blocking ? 0 : SOCK_NONBLOCK), 0));
  return socket && call_with_path(::connect, socket.get(), path) == 0 ? std::move(socket)
                                                                      : os::Descriptor();
}

os::Descriptor listen_unix(const std::string& path) {
  const std::string context = "cannot listen on " + path;
  // Between another server's bind and listen, its socket would appear stale, so lock the directory.
  // Any user can hold a lock on a directory such as /tmp indefinitely, so the wait is bounded.
  const os::Descriptor directory(
      ::open(std::filesystem::path(path).parent_path().c_str(), O_DIRECTORY | O_CLOEXEC));
  for (int attempt = 0;
       directory && attempt < 100 && ::flock(directory.get(), LOCK_EX | LOCK_NB) != 0; ++attempt) {
    ::usleep(1000);
  }

  if (const auto info = os::stat_file_at(AT_FDCWD, path); info && S_ISSOCK(info->mode)) {
    if (connect_unix(path) || errno != ECONNREFUSED) return {};
    ::unlink(path.c_str());
  }
  os::Descriptor socket(
      os::check_syscall(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), context));
  os::check_syscall(::fchmod(socket.get(), 0600),
                    context);  // Linux gives the new file the socket's mode
  os::check_syscall(call_with_path(::bind, socket.get(), path), context);
  os::check_syscall(::listen(socket.get(), 64), context);
  return socket;
}

}  // namespace prws::net
