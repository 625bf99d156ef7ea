#include "prws/daemon/shutdown_pipe.hpp"

#include <sys/ioctl.h>

#include "prws/os/epoll.hpp"
#include "prws/os/process.hpp"

namespace prws::daemon {
namespace {

constexpr int graceful_byte_count = 1;
constexpr int immediate_byte_count = 2;

int count_unread_bytes(const os::Descriptor& read_end) {
  int count = 0;
  ::ioctl(read_end.get(), FIONREAD, &count);
  return count;
}

}  // namespace

void ShutdownPipe::open() {
  if (write_end) return;
  os::Pipe pipe;
  read_end = std::move(pipe.read_end);
  write_end = std::move(pipe.write_end);
}

void ShutdownPipe::publish_mode(admin::ShutdownMode mode) const {
  if (!write_end) return;
  const int target_count =
      mode == admin::ShutdownMode::immediate ? immediate_byte_count : graceful_byte_count;
  for (int count = count_unread_bytes(read_end); count < target_count; ++count) {
    os::write_all(write_end.get(), "x");
  }
}

std::optional<admin::ShutdownMode> ShutdownPipe::poll_mode() const {
  if ((os::poll_events(read_end.get()) & os::readable) == 0) return std::nullopt;
  return count_unread_bytes(read_end) >= immediate_byte_count ? admin::ShutdownMode::immediate
                                                              : admin::ShutdownMode::graceful;
}

}  // namespace prws::daemon
