#pragma once

#include <memory>

#include "prws/os/descriptor.hpp"
#include "prws/os/mapping.hpp"

namespace prws::os {

constexpr std::size_t huge_page_size = 2 << 20;

// A mapped memfd, so that sendfile can read it too.
class MemoryFile {
 public:
  // An empty file that can grow to `capacity`, or null if the kernel refuses.
  static std::unique_ptr<MemoryFile> create(std::size_t capacity);

  int fd() const { return fd_.get(); }
  char* data() const { return data_; }

  // `old_size` is a multiple of the huge page size. With `use_huge_pages`, whole huge pages are
  // allocated where the kernel has them and is 6.1 or later.
  bool grow(std::size_t old_size, std::size_t new_size, bool use_huge_pages) const;

  // Removes the first `size` bytes from the resident set. The content stays in the file.
  void unmap_pages(std::size_t size) const;

 private:
  explicit MemoryFile(std::size_t capacity) : address_range_(capacity + huge_page_size) {}

  Descriptor fd_;
  Mapping address_range_;
  char* data_ = nullptr;  // inside `address_range_`, aligned to a huge page
};

}  // namespace prws::os
