#include "prws/os/file.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <memory>

namespace prws::os {
namespace {

FileInfo::Time to_time(const statx_timestamp& time) {
  constexpr std::time_t limit = 9'000'000'000;  // the range of 64-bit nanoseconds
  return FileInfo::Time(std::chrono::seconds(std::clamp<std::time_t>(time.tv_sec, -limit, limit)) +
                        std::chrono::nanoseconds(time.tv_nsec));
}

std::optional<FileInfo> stat_at(int directory, const char* name, int flags) {
  struct statx status {};
  if (::statx(directory, name, flags, STATX_BASIC_STATS | STATX_BTIME, &status) != 0)
    return std::nullopt;
  return FileInfo{
      makedev(status.stx_dev_major, status.stx_dev_minor),
      status.stx_ino,
      status.stx_mode,
      status.stx_nlink,
      status.stx_uid,
      status.stx_size,
      to_time(status.stx_mtime),
      to_time(status.stx_ctime),
      (status.stx_mask & STATX_BTIME) != 0 ? to_time(status.stx_btime) : FileInfo::Time()};
}

// Repeats `step(done)`, which returns a count of bytes or -1, until they add up to `size`.
bool transfer_exactly(std::size_t size, auto step) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t count = step(done);
    if (count == 0) errno = ENODATA;
    if (count <= 0 && errno != EINTR) return false;
    if (count > 0) done += static_cast<std::size_t>(count);
  }
  return true;
}

// 0 if the call fails.
std::uint32_t get_file_system_type(int fd) {
  struct statfs status {};
  return ::fstatfs(fd, &status) == 0 ? static_cast<std::uint32_t>(status.f_type) : 0;
}

Descriptor reopen_directory(int directory) {
  return Descriptor(::openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

}  // namespace

std::time_t FileInfo::get_modified_seconds() const {
  return std::chrono::floor<std::chrono::seconds>(modified).time_since_epoch().count();
}

std::optional<FileInfo> stat_file(int fd) { return stat_at(fd, "", AT_EMPTY_PATH); }

std::optional<FileInfo> stat_file(const std::string& path) {
  return stat_at(AT_FDCWD, path.c_str(), 0);
}

std::optional<FileInfo> stat_file_at(int directory, const std::string& name, AttributeSync sync) {
  return stat_at(directory, name.c_str(),
                 AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT |
                     (sync == AttributeSync::use_cached ? AT_STATX_DONT_SYNC : 0));
}

Descriptor open_directory_at(int directory, const std::string& name) {
  return Descriptor(
      ::openat(directory, name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

Descriptor open_file_at(int directory, const std::string& name) {
  // O_NONBLOCK, in case the name has just become a FIFO.
  return Descriptor(
      ::openat(directory, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
}

Descriptor open_file(const std::string& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
}

std::optional<std::string> read_link_at(int directory, const std::string& name) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = ::readlinkat(directory, name.c_str(), target.data(), target.size());
  if (size < 0) return std::nullopt;
  return std::string(target.data(), static_cast<std::size_t>(size));
}

std::string get_open_file_path(int fd) {
  return read_link_at(AT_FDCWD, get_descriptor_link(fd)).value_or("");
}

bool scan_directory(int directory, const std::function<bool(std::string_view)>& visit) {
  Descriptor opened = reopen_directory(directory);
  if (!opened) return false;
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::fdopendir(opened.get()), ::closedir);
  if (!stream) return false;
  opened.release();

  for (;;) {
    errno = 0;
    const dirent* entry = ::readdir(stream.get());
    if (entry == nullptr) return errno == 0;
    const std::string_view name = entry->d_name;
    if (name != "." && name != ".." && !visit(name)) return true;
  }
}

bool read_exactly(int fd, std::uint64_t offset, std::span<char> buffer) {
  return transfer_exactly(buffer.size(), [&](std::size_t done) {
    return ::pread(fd, &buffer[done], buffer.size() - done, static_cast<off_t>(offset + done));
  });
}

bool populate_page_cache(int fd, std::uint64_t offset, std::size_t size) {
  // readahead() only starts the reading. Sending to /dev/null waits for it, and copies nothing.
  const Descriptor null_device(::open("/dev/null", O_WRONLY | O_CLOEXEC));
  return null_device && transfer_exactly(size, [&](std::size_t done) {
           auto position = static_cast<off_t>(offset + done);
           return ::sendfile(null_device.get(), fd, &position, size - done);
         });
}

FileSystemTraits get_file_system_traits(int fd) {
  constexpr std::uint32_t zfs = 0x2fc12fc1;
  constexpr std::uint32_t bcachefs = 0xca451a4e;
  constexpr auto local_types = std::to_array<std::uint32_t>(
      {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC,
       RAMFS_MAGIC, OVERLAYFS_SUPER_MAGIC, SQUASHFS_MAGIC, EROFS_SUPER_MAGIC_V1, ISOFS_SUPER_MAGIC,
       zfs, bcachefs});
  const std::uint32_t type = get_file_system_type(fd);
  return {.is_local = std::ranges::count(local_types, type) > 0,
          .has_writeback = type != TMPFS_MAGIC && type != RAMFS_MAGIC};
}

bool has_exact_names(int directory) {
  // These fold names only in directories that have the casefold attribute.
  constexpr auto types = std::to_array<std::uint32_t>(
      {EXT4_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC});
  if (std::ranges::count(types, get_file_system_type(directory)) == 0) return false;
  const Descriptor opened = reopen_directory(directory);
  int attributes = 0;
  return opened && ::ioctl(opened.get(), FS_IOC_GETFLAGS, &attributes) == 0 &&
         (attributes & FS_CASEFOLD_FL) == 0;
}

void wait_for_inode_lock(int fd) { ::lseek(fd, 0, SEEK_DATA); }

Descriptor open_placeholder() { return Descriptor(::eventfd(0, EFD_CLOEXEC)); }

std::string read_file(const std::string& path) {
  const Descriptor file(check_syscall(::open(path.c_str(), O_RDONLY | O_CLOEXEC), path));
  return read_to_end(file.get(), path);
}

}  // namespace prws::os
