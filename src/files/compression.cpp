#include "prws/files/compression.hpp"

#include <brotli/encode.h>
#include <libdeflate.h>
#include <zstd.h>

#include <algorithm>

namespace prws::files {
namespace {

// Each level does 30 MB/s or more. The next ones up take much longer for a few percent.
constexpr int gzip_level = 6;
constexpr int zstd_level = 7;
constexpr int brotli_level = 5;
constexpr int brotli_window_bits = 20;

// Returns the size, or 0 if the result does not fit.
std::size_t encode(http::Coding coding, std::string_view input, std::span<char> output) {
  if (coding == http::Coding::gzip) {
    const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> compressor(
        libdeflate_alloc_compressor(gzip_level), libdeflate_free_compressor);
    if (!compressor) return 0;
    return libdeflate_gzip_compress(compressor.get(), input.data(), input.size(), output.data(),
                                    output.size());
  }
  if (coding == http::Coding::zstd) {
    const std::size_t size =
        ZSTD_compress(output.data(), output.size(), input.data(), input.size(), zstd_level);
    return ZSTD_isError(size) != 0 ? 0 : size;
  }
  std::size_t size = output.size();
  const bool fits =
      BrotliEncoderCompress(brotli_level, brotli_window_bits, BROTLI_MODE_GENERIC, input.size(),
                            reinterpret_cast<const std::uint8_t*>(input.data()), &size,
                            reinterpret_cast<std::uint8_t*>(output.data())) != 0;
  return fits ? size : 0;
}

// An upper bound for all three encoders at these levels. Brotli needs the most.
std::uint64_t estimate_encoder_memory(std::uint64_t input_size) {
  return std::min<std::uint64_t>((3 << 20) + 12 * input_size,
                                 min_workspace_size - max_hashed_file_size);
}

}  // namespace

CompressionResult compress(const Representation& identity, http::Coding coding,
                           CacheMemory& memory) {
  const bool may_use_slab = !identity.metadata.upstream_etag;  // see cache::ResponseCache
  const std::string_view input = identity.body->bytes;
  const std::size_t max_size = input.size() - input.size() / 32;
  util::MemoryReservation workspace;
  if (!memory.reserve_workspace(workspace, max_size + estimate_encoder_memory(input.size()), 10s)) {
    return {nullptr, true};
  }
  const auto output = std::make_unique_for_overwrite<char[]>(max_size);
  const std::size_t size = encode(coding, input, {output.get(), max_size});
  if (size == 0) return {};

  const std::shared_ptr<Body> body =
      Body::allocate(size, memory, Body::get_max_percent(size), may_use_slab);
  if (!body) return {nullptr, true};
  std::copy_n(output.get(), size, body->get_buffer().data());
  body->hash = hash_content(body->bytes);
  return {std::make_shared<Representation>(body, coding, identity.metadata)};
}

}  // namespace prws::files
