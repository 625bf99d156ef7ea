#include "prws/os/inotify.hpp"

#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>

namespace prws::os {
namespace {

Inotify::Event::Kind classify_event(std::uint32_t mask) {
  using Kind = Inotify::Event::Kind;
  if ((mask & IN_Q_OVERFLOW) != 0) return Kind::queue_overflow;
  if ((mask & IN_UNMOUNT) != 0) return Kind::unmounted;
  if ((mask & IN_MODIFY) != 0) return Kind::modified;
  if ((mask & (IN_CLOSE_WRITE | IN_MOVED_TO)) != 0) return Kind::completed;
  return (mask & IN_ATTRIB) != 0 ? Kind::attributes_changed : Kind::unlinked_or_created;
}

}  // namespace

Inotify::Inotify() : fd_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

int Inotify::add_watch(int fd, Scope scope) const {
  if (!fd_) {
    errno = EMFILE;
    return -1;
  }
  std::uint32_t mask = IN_ATTRIB | IN_MASK_ADD | IN_EXCL_UNLINK;
  if (scope != Scope::attributes) mask |= IN_CREATE | IN_DELETE | IN_MOVE;
  if (scope == Scope::contents) mask |= IN_MODIFY | IN_CLOSE_WRITE;
  return ::inotify_add_watch(fd_.get(), get_descriptor_link(fd).c_str(), mask);
}

void Inotify::remove_watch(int watch_descriptor) const {
  ::inotify_rm_watch(fd(), watch_descriptor);
}

void Inotify::read_events(const std::function<void(const Event&)>& handle_event) const {
  alignas(inotify_event) std::array<char, 16 << 10> buffer;
  int queued_bytes = 0;  // read once, so that a continuous writer cannot prolong the loop
  ::ioctl(fd(), FIONREAD, &queued_bytes);
  for (ssize_t size = 0; queued_bytes > 0; queued_bytes -= static_cast<int>(size)) {
    size = ::read(fd(), buffer.data(), buffer.size());
    if (size <= 0) return;
    for (const char* next = buffer.data(); next - buffer.data() < size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(next);
      if ((event->mask & IN_IGNORED) == 0) {
        handle_event({classify_event(event->mask), event->wd, event->len > 0 ? event->name : ""});
      }
      next += sizeof(inotify_event) + event->len;
    }
  }
}

std::uint64_t Inotify::read_watch_limit() {
  constexpr std::uint64_t lowest_kernel_default = 8192;
  std::uint64_t limit = 0;
  std::ifstream("/proc/sys/fs/inotify/max_user_watches") >> limit;
  return limit != 0 ? limit : lowest_kernel_default;
}

}  // namespace prws::os
