#pragma once

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

namespace prws::os {

// Owns a file descriptor. If constructed from a failed call, it converts to false and errno is
// preserved.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// Returns `result`, or throws std::system_error with errno if it is negative.
int check_syscall(int result, std::string_view context);

std::string describe_errno(int error);

// True if the process or the system is out of descriptors or memory.
inline bool is_resource_exhaustion(int error) {
  return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;
}

// Returns a path to the file that `fd` has open, which stays valid if the file is renamed.
inline std::string get_descriptor_link(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

// Throws std::system_error on a read error, or if the input exceeds 64 MiB.
std::string read_to_end(int fd, std::string_view context);

// Writes until all bytes are written or a write fails. Returns the unwritten bytes; if there are
// any, errno is set.
std::string_view write_all(int fd, std::string_view bytes);

}  // namespace prws::os
