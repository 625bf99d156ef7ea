#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>

#include "prws/os/memory_file.hpp"

namespace prws::files {

// Storage for snapshots that are sent with sendfile, which is cheapest from huge pages. Snapshots
// are packed into shared slabs of those. A socket may refer to a slab's pages after its response
// has ended, so no range is ever reused: a slab is freed whole, with its last extent. Thread-safe.
class SlabAllocator {
  struct Slab;

 public:
  class Extent {
   public:
    Extent(std::shared_ptr<Slab> slab, std::size_t start, std::size_t size);
    Extent(const Extent&) = delete;
    Extent& operator=(const Extent&) = delete;
    ~Extent();

    bool shares_slab() const;

    const os::MemoryFile& file;
    const std::size_t offset;
    const std::span<char> bytes;

   private:
    std::shared_ptr<Slab> slab_;
  };

  // A shared slab is filled up to `shared_slab_size`. At 0, slabs are not shared.
  void configure(bool may_use_descriptors, std::size_t shared_slab_size) {
    may_use_descriptors_ = may_use_descriptors;
    shared_slab_size_ = shared_slab_size;
  }

  // Null if `size` bytes belong on the heap, or if the kernel refuses.
  std::unique_ptr<Extent> allocate(std::size_t size);

  // Slab memory that belongs to no extent.
  std::uint64_t get_unused_bytes() const { return *unused_bytes_; }

 private:
  std::unique_ptr<Extent> allocate_shared(std::size_t size, std::size_t slab_size);
  std::shared_ptr<Slab> create_slab(std::size_t capacity) const;

  std::atomic<bool> may_use_descriptors_ = false;
  std::atomic<std::size_t> shared_slab_size_ = 0;
  // Extents may outlive this object.
  std::shared_ptr<std::atomic<std::uint64_t>> unused_bytes_ =
      std::make_shared<std::atomic<std::uint64_t>>();
  std::mutex mutex_;
  std::weak_ptr<Slab> current_slab_;
};

}  // namespace prws::files
