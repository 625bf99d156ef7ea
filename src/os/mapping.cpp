#include "prws/os/mapping.hpp"

#include <sys/mman.h>

#include <new>

namespace prws::os {

Mapping::Mapping(std::size_t size) {
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  ::madvise(start, size, MADV_NOHUGEPAGE);  // otherwise one touch may allocate 2 MiB
  bytes_ = {static_cast<char*>(start), size};
}

Mapping::~Mapping() { ::munmap(data(), size()); }

bool Mapping::try_resize(std::size_t new_size) {
  void* start = ::mremap(data(), size(), new_size, MREMAP_MAYMOVE);
  if (start == MAP_FAILED) return false;
  bytes_ = {static_cast<char*>(start), new_size};
  return true;
}

}  // namespace prws::os
