#include "prws/files/body.hpp"

#include <fmt/compile.h>
#include <xxhash.h>

namespace prws::files {
namespace {

std::string format_hash(XXH128_hash_t hash) {
  return fmt::format(FMT_COMPILE("{:016x}{:08x}"), hash.high64, hash.low64 >> 32);
}

}  // namespace

std::shared_ptr<Body> Body::allocate(std::uint64_t size, CacheMemory& memory, unsigned max_percent,
                                     bool may_use_slab) {
  auto body = std::make_shared<Body>();
  body->budget = memory.budget;
  if (!body->reservation.try_resize(*memory.budget, size, max_percent)) return nullptr;
  body->size = size;
  if (may_use_slab) body->extent = memory.slabs.allocate(size);
  if (!body->extent) body->heap_bytes = std::make_unique_for_overwrite<char[]>(size);
  body->bytes = {body->get_buffer().data(), size};
  return body;
}

std::optional<std::string_view> Body::read_chunk(std::uint64_t offset,
                                                 std::span<char> buffer) const {
  buffer = buffer.first(std::min<std::uint64_t>(buffer.size(), size - offset));
  if (is_snapshot()) return bytes.substr(offset, buffer.size());
  if (!os::read_exactly(fd.get(), offset, buffer)) return std::nullopt;
  return std::string_view(buffer.data(), buffer.size());
}

std::string hash_content(std::string_view bytes) {
  return format_hash(XXH3_128bits(bytes.data(), bytes.size()));
}

std::optional<std::string> hash_file(int fd, std::uint64_t size) {
  const std::unique_ptr<XXH3_state_t, XXH_errorcode (*)(XXH3_state_t*)> state(XXH3_createState(),
                                                                              XXH3_freeState);
  if (!state) throw std::bad_alloc();
  XXH3_128bits_reset(state.get());
  ChunkBuffer buffer;
  for (std::uint64_t offset = 0; offset < size; offset += buffer.size()) {
    const std::span chunk(buffer.data(), std::min<std::uint64_t>(buffer.size(), size - offset));
    if (!os::read_exactly(fd, offset, chunk)) return std::nullopt;
    XXH3_128bits_update(state.get(), chunk.data(), chunk.size());
  }
  return format_hash(XXH3_128bits_digest(state.get()));
}

}  // namespace prws::files
