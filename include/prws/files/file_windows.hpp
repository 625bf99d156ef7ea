#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "prws/os/clock.hpp"

namespace prws::files {

// What is known about each 2 MiB window of one version of an open file: whether it is in the page
// cache, and the hash of its content. Thread-safe: a lost update only repeats a readahead job.
class FileWindows {
 public:
  static constexpr std::uint64_t window_size = 2 << 20;

  static constexpr std::uint64_t get_memory_usage(std::uint64_t file_size) {
    return (file_size / window_size + 1) * sizeof(Window);
  }

  explicit FileWindows(std::uint64_t file_size)
      : file_size_(file_size), windows_(file_size / window_size + 1) {}

  // The hash of this version's last 4 KiB distinguishes an append from a rewrite with longer
  // content. Both calls read `fd`, and may block. Record it before the object is shared.
  bool record_tail_hash(int fd);
  bool has_same_tail(int fd) const;

  // Pages that were used within the last two seconds are the last that the kernel reclaims.
  bool is_resident(std::uint64_t offset, Instant now) const {
    return now < windows_[offset / window_size].resident_until.load();
  }
  void mark_resident(std::uint64_t offset, Instant now) {
    windows_[offset / window_size].resident_until = now + 2s;
  }

  std::optional<std::uint64_t> find_hash(std::uint64_t offset) const {
    const std::uint64_t hash = windows_[offset / window_size].hash;
    return hash != 0 ? std::optional(hash) : std::nullopt;
  }
  // The first hash of a window is final, because responses may already depend on it.
  void set_hash(std::uint64_t offset, std::uint64_t hash) {
    std::uint64_t unset = 0;
    windows_[offset / window_size].hash.compare_exchange_strong(unset, hash);
  }

 private:
  struct Window {
    std::atomic<Instant> resident_until{};
    std::atomic<std::uint64_t> hash = 0;
  };

  const std::uint64_t file_size_;
  std::vector<Window> windows_;
  std::optional<std::uint64_t> tail_hash_;
};

}  // namespace prws::files
