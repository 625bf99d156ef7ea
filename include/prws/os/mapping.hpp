#pragma once

#include <cstddef>
#include <span>

namespace prws::os {

// An anonymous memory mapping. Only the pages that have been touched use memory.
class Mapping {
 public:
  // Zero-filled and writable. Throws std::bad_alloc.
  explicit Mapping(std::size_t size);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  char* data() const { return bytes_.data(); }
  std::size_t size() const { return bytes_.size(); }

  // Keeps the contents, but may change `data()`. Returns false if there is not enough memory.
  bool try_resize(std::size_t new_size);

 private:
  std::span<char> bytes_;
};

}  // namespace prws::os
