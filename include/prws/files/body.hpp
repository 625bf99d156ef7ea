#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "prws/files/cache_memory.hpp"
#include "prws/files/file_windows.hpp"
#include "prws/os/clock.hpp"
#include "prws/os/file.hpp"

namespace prws::files {

class FileWatcher;

// Up to this size a body is cheapest when it is copied after the response head, so it stays on the
// heap.
constexpr std::size_t max_copied_body_size = 12 << 10;

// Up to this size a body may use the part of the cache budget that larger bodies leave free.
constexpr std::size_t small_body_limit = 24 << 10;

// Up to this size a file is read when it is loaded, and its ETag is a hash of its content. It is
// not an option, so that every node gives a file the same ETag.
constexpr std::size_t max_hashed_file_size = 8 << 20;

// Where to learn about writes to a file.
struct WriteEventSource {
  const FileWatcher* watcher = nullptr;  // null if the file's directory is not watched
  std::uint64_t name_hash = 0;
  os::FileInfo::Time watched_since;
  bool has_writeback = true;  // see os::FileSystemTraits
};

// One version of some content. Shared between entries, and immutable except for its atomic members.
struct Body {
  enum class Kind : std::uint8_t {
    snapshot,    // in `bytes`
    local_file,  // read from `fd`, where another process can change it
    remote_file  // the same, and any call may wait for a server
  };

  // A snapshot whose `get_buffer` the caller fills before sharing it. Null if it would fill the
  // cache budget above `max_percent`.
  static std::shared_ptr<Body> allocate(std::uint64_t size, CacheMemory& memory,
                                        unsigned max_percent, bool may_use_slab = true);
  static std::shared_ptr<Body> allocate(std::uint64_t size, CacheMemory& memory) {
    return allocate(size, memory, get_max_percent(size));
  }
  static unsigned get_max_percent(std::uint64_t size) {
    return size <= small_body_limit ? fill_percent::small_body : fill_percent::body;
  }
  std::span<char> get_buffer() {
    return extent ? extent->bytes : std::span(heap_bytes.get(), size);
  }

  bool is_snapshot() const { return kind == Kind::snapshot; }
  bool holds_descriptor() const { return fd || (extent && !extent->shares_slab()); }

  // Up to `buffer.size()` bytes at `offset`, which are read into `buffer` unless this is a
  // snapshot. May block. Empty, with errno, on failure.
  std::optional<std::string_view> read_chunk(std::uint64_t offset, std::span<char> buffer) const;

  Kind kind = Kind::snapshot;
  std::uint64_t size = 0;
  std::string_view bytes;  // in `extent` or `heap_bytes`
  std::unique_ptr<SlabAllocator::Extent> extent;
  std::unique_ptr<char[]> heap_bytes;
  os::Descriptor fd;
  std::string
      hash;  // of the content; empty for a file above `max_hashed_file_size` that was not read

  std::shared_ptr<util::MemoryBudget> budget;
  util::MemoryReservation reservation;

  // The rest is set only for content that came from a file.
  os::FileInfo version;
  std::string path;
  std::unique_ptr<FileWindows> windows;
  WriteEventSource write_events;
  bool is_growing = false;  // it was being appended to when it was read
  // Until then, an equal `version` is accepted as proof of equal content.
  mutable std::atomic<Instant> trusted_until = Instant::min();
};

// For reading a file in chunks, on the stack of a blocking job.
using ChunkBuffer = std::array<char, 32 << 10>;

std::string hash_content(std::string_view bytes);

// `hash_content` of the first `size` bytes of a file. Empty, with errno, if they cannot be read.
std::optional<std::string> hash_file(int fd, std::uint64_t size);

}  // namespace prws::files
