#pragma once

#include <sys/stat.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "prws/os/descriptor.hpp"

// File system calls, all of which may block. An empty or false result leaves the reason in errno.
namespace prws::os {

// The result of statx. Stores through mmap can change the content and leave all of it equal.
struct FileInfo {
  using Time = std::chrono::sys_time<std::chrono::nanoseconds>;

  dev_t device = 0;
  ino_t inode = 0;
  mode_t mode = 0;
  nlink_t links = 0;
  uid_t owner = 0;
  std::uint64_t size = 0;
  Time modified;
  Time changed;
  Time created;  // the epoch if the file system does not record it

  bool is_regular() const { return S_ISREG(mode); }
  bool is_directory() const { return S_ISDIR(mode); }
  bool is_symlink() const { return S_ISLNK(mode); }
  std::time_t get_modified_seconds() const;

  bool operator==(const FileInfo&) const = default;
};

std::optional<FileInfo> stat_file(int fd);
std::optional<FileInfo> stat_file(const std::string& path);

// Whether a network file system must revalidate its cached attributes.
enum class AttributeSync { revalidate, use_cached };

// These never follow a symlink.
std::optional<FileInfo> stat_file_at(int directory, const std::string& name,
                                     AttributeSync sync = AttributeSync::revalidate);
Descriptor open_directory_at(int directory, const std::string& name);  // O_PATH
Descriptor open_file_at(int directory, const std::string& name);
std::optional<std::string> read_link_at(int directory, const std::string& name);

Descriptor open_file(const std::string& path);

// The current path of the open file, or empty if /proc is not mounted.
std::string get_open_file_path(int fd);

// Calls `visit` with each name other than "." and "..", until it returns false.
bool scan_directory(int directory, const std::function<bool(std::string_view)>& visit);

// Fills all of `buffer`. A premature end of file gives ENODATA.
bool read_exactly(int fd, std::uint64_t offset, std::span<char> buffer);

// Waits until this part of the file is in the page cache.
bool populate_page_cache(int fd, std::uint64_t offset, std::size_t size);

struct FileSystemTraits {
  bool is_local = false;      // inotify reports every write
  bool has_writeback = true;  // so a mapping that keeps storing updates the mtime periodically
};
FileSystemTraits get_file_system_traits(int fd);

// True only if the directory is known to compare names byte by byte.
bool has_exact_names(int directory);

// On file systems that lock the inode for it, waits for a running write() or truncation to end.
void wait_for_inode_lock(int fd);

// A descriptor that only reserves a slot in the descriptor table.
Descriptor open_placeholder();

// Throws std::system_error.
std::string read_file(const std::string& path);

}  // namespace prws::os
