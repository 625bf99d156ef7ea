#pragma once

#include <algorithm>
#include <memory>
#include <memory_resource>
#include <vector>

#include "prws/util/assert.hpp"

namespace prws::util {

// A bump allocator for text. Unlike std::pmr::monotonic_buffer_resource, it reports its size and
// keeps a small chunk across `reset`, so that a reused arena does not allocate.
class Arena final : public std::pmr::memory_resource {
 public:
  static constexpr std::size_t chunk_size = 1024;

  void reset() {
    used_size_ = 0;
    if (total_size_ <= chunk_size) return;
    chunks_.clear();
    total_size_ = last_chunk_size_ = 0;
  }

  // Makes the next `size` bytes come from a chunk of exactly that size.
  void add_chunk(std::size_t size) {
    chunks_.push_back(std::make_unique_for_overwrite<char[]>(size));
    last_chunk_size_ = size;
    total_size_ += size;
    used_size_ = 0;
  }

  std::size_t get_memory_usage() const { return total_size_; }

 private:
  void* do_allocate(std::size_t size, std::size_t alignment) override {
    PRWS_ASSERT(alignment == 1);
    if (chunks_.empty() || size > last_chunk_size_ - used_size_)
      add_chunk(std::max(size, chunk_size));
    used_size_ += size;
    return chunks_.back().get() + used_size_ - size;
  }
  void do_deallocate(void* /*memory*/, std::size_t /*size*/, std::size_t /*alignment*/) override {}
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::size_t used_size_ = 0;  // of the last chunk
  std::size_t total_size_ = 0;
  std::size_t last_chunk_size_ = 0;
  std::vector<std::unique_ptr<char[]>> chunks_;
};

}  // namespace prws::util
