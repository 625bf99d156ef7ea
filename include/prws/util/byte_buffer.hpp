#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace prws::util {

// A queue of bytes in one allocation. Allocations of `segment_size` bytes are recycled, because
// malloc would return them to the kernel, and then fault their pages in again.
class ByteBuffer {
 public:
  static constexpr std::size_t segment_size = 128 << 10;

  ByteBuffer() = default;
  ByteBuffer(const ByteBuffer&) = delete;
  ByteBuffer& operator=(const ByteBuffer&) = delete;
  ~ByteBuffer() { release_memory(); }

  std::string_view get_bytes() const { return {memory_.get() + start_, end_ - start_}; }
  std::size_t get_capacity() const { return capacity_; }

  // `bytes` may lie in this buffer's memory, behind its content.
  void append(std::string_view bytes);
  void consume_bytes(std::size_t count) { start_ += static_cast<std::uint32_t>(count); }

  // Drops the content, and returns a segment for the caller to receive into.
  std::span<char> get_empty_segment();

  // If `bytes` lies in the memory of `source`, takes that memory and makes `bytes` the content.
  bool try_adopt(ByteBuffer& source, std::string_view bytes);

  // Drops the content too.
  void release_memory();

 private:
  std::unique_ptr<char[]> memory_;
  std::uint32_t capacity_ = 0;
  std::uint32_t start_ = 0;
  std::uint32_t end_ = 0;
};

}  // namespace prws::util
