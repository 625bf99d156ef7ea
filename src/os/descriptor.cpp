#include "prws/os/descriptor.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace prws::os {

Descriptor::~Descriptor() {
  if (fd_ < 0) return;
  const int saved_errno = errno;
  ::close(fd_);
  errno = saved_errno;
}

int check_syscall(int result, std::string_view context) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), std::string(context));
  return result;
}

std::string describe_errno(int error) { return std::generic_category().message(error); }

std::string read_to_end(int fd, std::string_view context) {
  std::string text;
  std::array<char, 4096> buffer;
  while (const int size =
             check_syscall(static_cast<int>(::read(fd, buffer.data(), buffer.size())), context)) {
    text.append(buffer.data(), static_cast<std::size_t>(size));
    if (text.size() > 64 << 20) {
      throw std::system_error(EFBIG, std::generic_category(), std::string(context));
    }
  }
  return text;
}

std::string_view write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) break;
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  return bytes;
}

}  // namespace prws::os
