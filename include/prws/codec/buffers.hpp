#pragma once

#include <algorithm>
#include <atomic>
#include <span>
#include <string_view>

#include "prws/http/body_source.hpp"
#include "prws/http/request_head.hpp"
#include "prws/os/mapping.hpp"

namespace prws::codec {

// Plaintext that has been received and not yet decoded.
class InputBuffer {
 public:
  std::string_view get_bytes() const { return {bytes_.data() + start_, end_ - start_}; }
  std::span<char> get_writable_span() { return bytes_.subspan(end_); }
  void commit_bytes(std::size_t count) { end_ += static_cast<std::uint32_t>(count); }
  void append(std::string_view bytes) {
    commit_bytes(bytes.copy(bytes_.data() + end_, bytes_.size() - end_));
  }

  void consume_bytes(std::size_t count) {
    start_ += static_cast<std::uint32_t>(count);
    scanned_size = 0;
  }
  void clear() { scanned_size = start_ = end_ = 0; }

  // Records that nothing can be decoded until more bytes arrive.
  void mark_incomplete() { scanned_size = end_ - start_; }
  bool has_unscanned_bytes() const { return scanned_size < end_ - start_; }
  bool is_full() const { return end_ - start_ == bytes_.size(); }

  std::uint32_t scanned_size = 0;

 private:
  std::uint32_t start_ = 0;
  std::uint32_t end_ = 0;
  // The pages of a mapping cost no memory until they are used. The buffers of a batch start at
  // different offsets in theirs, so that they do not share one set of the CPU's cache.
  static constexpr std::size_t max_offset = 2 << 10;
  static inline std::atomic<std::size_t> next_offset_ = 0;
  const os::Mapping memory_{max_offset + http::max_head_size};
  const std::span<char, http::max_head_size> bytes_{
      memory_.data() + next_offset_.fetch_add(128) % max_offset, http::max_head_size};
};

// Collects the next plaintext bytes of one connection. A codec stops at the soft limit, and may
// pass it by at most `max_overshoot`, so that it never has to split a response head or a frame.
class OutputBuffer {
 public:
  static constexpr std::size_t max_response_head_size = 128 << 10;
  static constexpr std::size_t max_overshoot = max_response_head_size + (1 << 10);

  // `memory` must hold `soft_limit + max_overshoot` bytes.
  OutputBuffer(char* memory, std::size_t soft_limit, bool allows_direct_body,
               http::BodyContext& body_context)
      : allows_direct_body(allows_direct_body),
        body_context(body_context),
        start_(memory),
        end_(memory),
        limit_(memory + soft_limit) {}

  // Inlined, most calls are a few moves of a known size.
  [[gnu::always_inline]] OutputBuffer& operator<<(std::string_view text) {
    end_ = std::copy_n(text.data(), text.size(), end_);
    return *this;
  }

  std::span<char> get_bytes() const { return {start_, end_}; }
  bool is_full() const { return end_ >= limit_; }
  std::size_t get_free_size() const {
    return is_full() ? 0 : static_cast<std::size_t>(limit_ - end_);
  }
  std::size_t get_soft_limit() const { return static_cast<std::size_t>(limit_ - start_); }

  // True if the bytes reach the socket unchanged. The codec may then set `direct_body`.
  const bool allows_direct_body;
  http::BodyContext& body_context;

  // A body that follows the bytes unframed. The caller sends it without a copy, and then calls the
  // codec again.
  http::BodySource* direct_body = nullptr;
  std::uint64_t direct_body_size = 0;

 private:
  char* const start_;
  char* end_;
  char* const limit_;
};

}  // namespace prws::codec
