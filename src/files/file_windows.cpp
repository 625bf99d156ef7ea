#include "prws/files/file_windows.hpp"

#include <array>

#include "prws/os/file.hpp"
#include "prws/util/hash.hpp"

namespace prws::files {
namespace {

std::optional<std::uint64_t> hash_file_tail(int fd, std::uint64_t file_size) {
  std::array<char, 4096> buffer;
  const std::size_t size = std::min<std::uint64_t>(file_size, buffer.size());
  if (!os::read_exactly(fd, file_size - size, {buffer.data(), size})) return std::nullopt;
  return util::hash_text({buffer.data(), size});
}

}  // namespace

bool FileWindows::record_tail_hash(int fd) {
  tail_hash_ = hash_file_tail(fd, file_size_);
  return tail_hash_.has_value();
}

bool FileWindows::has_same_tail(int fd) const {
  return tail_hash_ && hash_file_tail(fd, file_size_) == tail_hash_;
}

}  // namespace prws::files
