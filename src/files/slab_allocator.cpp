#include "prws/files/slab_allocator.hpp"

#include <boost/align/align_up.hpp>

#include "prws/files/body.hpp"

namespace prws::files {
namespace {

// Below this, sendfile from small pages measured no cheaper than a send from the heap.
constexpr std::size_t min_dedicated_slab_size = 256 << 10;

}  // namespace

struct SlabAllocator::Slab {
  ~Slab() { *unused_bytes -= size; }

  std::unique_ptr<os::MemoryFile> file;
  std::shared_ptr<std::atomic<std::uint64_t>> unused_bytes;
  // These three are 0 unless the slab is shared.
  std::size_t size = 0;
  std::size_t next_offset = 0;
  std::size_t fill_limit = 0;
};

SlabAllocator::Extent::Extent(std::shared_ptr<Slab> slab, std::size_t start, std::size_t size)
    : file(*slab->file), offset(start), bytes(file.data() + offset, size), slab_(std::move(slab)) {
  if (shares_slab()) *slab_->unused_bytes -= size;
}

SlabAllocator::Extent::~Extent() {
  if (shares_slab()) *slab_->unused_bytes += bytes.size();
}

bool SlabAllocator::Extent::shares_slab() const { return slab_->fill_limit != 0; }

std::unique_ptr<SlabAllocator::Extent> SlabAllocator::allocate(std::size_t size) {
  if (size <= max_copied_body_size) return nullptr;
  // A large snapshot replaces an open file, so it needs no further descriptor.
  const bool is_large = size > max_hashed_file_size;
  if (!is_large && !may_use_descriptors_) return nullptr;
  if (const std::size_t slab_size = shared_slab_size_; slab_size != 0 && !is_large) {
    return allocate_shared(size, slab_size);
  }
  std::shared_ptr<Slab> slab = size >= min_dedicated_slab_size ? create_slab(size) : nullptr;
  if (!slab || !slab->file->grow(0, size, is_large)) return nullptr;
  return std::make_unique<Extent>(std::move(slab), 0, size);
}

std::unique_ptr<SlabAllocator::Extent> SlabAllocator::allocate_shared(std::size_t size,
                                                                      std::size_t slab_size) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Slab> slab = current_slab_.lock();
  if (!slab || slab->next_offset >= slab->fill_limit) {
    current_slab_ = slab = create_slab(slab_size + max_hashed_file_size + os::huge_page_size);
    if (!slab) return nullptr;
    slab->fill_limit = slab_size;
  }
  const std::size_t new_size =
      boost::alignment::align_up(slab->next_offset + size, os::huge_page_size);
  if (new_size > slab->size) {
    if (!slab->file->grow(slab->size, new_size, true)) return nullptr;
    *unused_bytes_ += new_size - std::exchange(slab->size, new_size);
  }
  const std::size_t offset = std::exchange(slab->next_offset, slab->next_offset + size);
  return std::make_unique<Extent>(std::move(slab), offset, size);
}

std::shared_ptr<SlabAllocator::Slab> SlabAllocator::create_slab(std::size_t capacity) const {
  auto slab = std::make_shared<Slab>();
  slab->unused_bytes = unused_bytes_;
  slab->file = os::MemoryFile::create(capacity);
  return slab->file ? slab : nullptr;
}

}  // namespace prws::files
