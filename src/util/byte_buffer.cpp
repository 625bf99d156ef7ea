#include "prws/util/byte_buffer.hpp"

#include <boost/lockfree/stack.hpp>
#include <cstring>
#include <functional>
#include <utility>

namespace prws::util {
namespace {

struct FreeSegments : boost::lockfree::stack<char*, boost::lockfree::capacity<32>> {
  ~FreeSegments() { consume_all(std::default_delete<char[]>()); }
} free_segments;

}  // namespace

void ByteBuffer::append(std::string_view bytes) {
  if (bytes.empty()) return;
  if (start_ == end_) start_ = end_ = 0;
  if (bytes.size() > capacity_ - end_) {
    const std::string_view content = get_bytes();
    const std::size_t capacity = 2 * content.size() + bytes.size();
    auto memory = std::make_unique_for_overwrite<char[]>(capacity);
    content.copy(memory.get(), content.size());
    release_memory();
    memory_ = std::move(memory);
    capacity_ = static_cast<std::uint32_t>(capacity);
    end_ = static_cast<std::uint32_t>(content.size());
  }
  std::memmove(memory_.get() + end_, bytes.data(), bytes.size());
  end_ += static_cast<std::uint32_t>(bytes.size());
}

std::span<char> ByteBuffer::get_empty_segment() {
  start_ = end_ = 0;
  if (capacity_ != segment_size) {
    char* segment = nullptr;
    memory_.reset(free_segments.pop(segment) ? segment : new char[segment_size]);
    capacity_ = segment_size;
  }
  return {memory_.get(), segment_size};
}

bool ByteBuffer::try_adopt(ByteBuffer& source, std::string_view bytes) {
  const char* const memory = source.memory_.get();
  if (std::less()(bytes.data(), memory) || std::greater()(bytes.end(), memory + source.capacity_))
    return false;
  release_memory();
  memory_ = std::move(source.memory_);
  capacity_ = std::exchange(source.capacity_, 0);
  start_ = static_cast<std::uint32_t>(bytes.data() - memory);
  end_ = start_ + static_cast<std::uint32_t>(bytes.size());
  return true;
}

void ByteBuffer::release_memory() {
  char* const memory = memory_.release();
  if (capacity_ != segment_size || !free_segments.push(memory)) delete[] memory;
  capacity_ = start_ = end_ = 0;
}

}  // namespace prws::util
