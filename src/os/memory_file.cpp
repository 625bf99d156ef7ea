#include "prws/os/memory_file.hpp"

#include <fcntl.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <unistd.h>

#include <boost/align/align_up.hpp>

namespace prws::os {

std::unique_ptr<MemoryFile> MemoryFile::create(std::size_t capacity) try {
  std::unique_ptr<MemoryFile> file(new MemoryFile(capacity));
  file->fd_ = Descriptor(::memfd_create("prws", MFD_CLOEXEC));
  file->data_ =
      static_cast<char*>(boost::alignment::align_up(file->address_range_.data(), huge_page_size));
  const bool is_mapped = file->fd_ && ::mmap(file->data_, capacity, PROT_READ | PROT_WRITE,
                                             MAP_SHARED | MAP_FIXED, file->fd(), 0) != MAP_FAILED;
  return is_mapped ? std::move(file) : nullptr;
} catch (const std::bad_alloc&) {
  return nullptr;
}

bool MemoryFile::grow(std::size_t old_size, std::size_t new_size, bool use_huge_pages) const {
  if (::ftruncate(fd(), static_cast<off_t>(new_size)) != 0) return false;
  const std::size_t huge_page_end = use_huge_pages ? new_size : old_size;
  for (std::size_t start = old_size; start + huge_page_size <= huge_page_end;
       start += huge_page_size) {
    // The kernel collapses only a range that already has a page.
    if (::pwrite(fd(), " ", 1, static_cast<off_t>(start)) != 1) return false;
    ::madvise(data_ + start, huge_page_size, MADV_COLLAPSE);
  }
  // Allocating now reports a lack of memory as an error, where a store would raise SIGBUS.
  return ::fallocate(fd(), 0, static_cast<off_t>(old_size),
                     static_cast<off_t>(new_size - old_size)) == 0;
}

void MemoryFile::unmap_pages(std::size_t size) const { ::madvise(data_, size, MADV_DONTNEED); }

}  // namespace prws::os
