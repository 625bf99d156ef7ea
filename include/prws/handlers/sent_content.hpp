#pragma once

#include <xxhash.h>

#include <memory>
#include <string_view>
#include <vector>

#include "prws/files/body.hpp"
#include "prws/http/ranges.hpp"

namespace prws::handlers {

// The hash of a sequence of bytes.
class StreamingHash {
 public:
  // Throws std::bad_alloc.
  StreamingHash();
  void reset() { XXH3_64bits_reset(state_.get()); }
  void update(std::string_view bytes) {
    XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
  }
  std::uint64_t get_digest() const { return XXH3_64bits_digest(state_.get()); }

  // Adds a range of a file. It may block, and returns false with errno.
  bool update_from_file(int fd, http::Range range);

 private:
  std::unique_ptr<XXH3_state_t, XXH_errorcode (*)(XXH3_state_t*)> state_;
};

// This thread's buffer for reading a file.
std::span<char> get_read_buffer();

// The window of `body` that contains `offset`.
http::Range get_window(const files::Body& body, std::uint64_t offset);

// The hash of that window as it is in the file now. It may block, and is empty with errno.
std::optional<std::uint64_t> hash_window(const files::Body& body, std::uint64_t offset);

// Which bytes of a file one response has sent, so that they can be compared with the file later.
class SentContent {
 public:
  enum class Comparison : std::uint8_t { equal, incomplete, failed };

  void add_copied_bytes(std::uint64_t offset, std::string_view bytes);

  // For bytes that went out with sendfile. Their window must have a hash in FileWindows.
  void add_spliced_range(http::Range range);

  // Reads a bounded part of the file again, and blocks. Call it until it is not `incomplete`.
  // `failed` sets errno, which is ENODATA if the content differs.
  Comparison compare_with_file(const files::Body& body);

 private:
  // These are consumed by the comparison.
  std::vector<http::Range> spliced_ranges_;
  std::vector<http::Range> copied_ranges_;

  StreamingHash hash_;  // of the copied bytes, and then of the file during the comparison
  std::optional<std::uint64_t> sent_digest_;
};

}  // namespace prws::handlers
