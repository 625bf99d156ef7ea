#include "prws/handlers/gzip_encoder.hpp"

#include <libdeflate.h>
#include <zlib.h>

#include <new>
#include <string>
#include <utility>

#include "prws/util/assert.hpp"

namespace prws::handlers {
namespace {

// The fastest level, because the stage that compresses also serves other connections.
class RawDeflater {
 public:
  RawDeflater() {
    if (deflateInit2(&stream_, Z_BEST_SPEED, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
      throw std::bad_alloc();
  }
  RawDeflater(const RawDeflater&) = delete;
  RawDeflater& operator=(const RawDeflater&) = delete;
  ~RawDeflater() { deflateEnd(&stream_); }

  // The blocks end on a byte boundary, and refer to no earlier call's input.
  void append_blocks(std::string_view input, bool is_last, std::string& output) {
    constexpr std::size_t max_flush_size = 16;
    deflateReset(&stream_);
    const std::size_t start = output.size();
    output.resize(start + deflateBound(&stream_, input.size()) + max_flush_size);
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
    stream_.avail_in = static_cast<uInt>(input.size());
    stream_.next_out = reinterpret_cast<Bytef*>(output.data() + start);
    stream_.avail_out = static_cast<uInt>(output.size() - start);
    deflate(&stream_, is_last ? Z_FINISH : Z_SYNC_FLUSH);
    PRWS_ASSERT(stream_.avail_in == 0 && stream_.avail_out > 0);
    output.erase(output.size() - stream_.avail_out);
  }

 private:
  z_stream stream_{};
};

}  // namespace

std::string_view GzipEncoder::encode_part(std::string_view bytes, bool is_last) {
  using namespace std::string_view_literals;
  constexpr std::string_view gzip_header = "\x1f\x8b\x08\0\0\0\0\0\0\x03"sv;
  if (bytes.empty() && !is_last) return {};
  thread_local RawDeflater deflater;
  thread_local std::string output;
  output = std::exchange(has_started_, true) ? "" : gzip_header;
  deflater.append_blocks(bytes, is_last, output);
  if (!bytes.empty()) checksum_ = libdeflate_crc32(checksum_, bytes.data(), bytes.size());
  total_size_ += static_cast<std::uint32_t>(bytes.size());
  if (!is_last) return output;
  for (const std::uint32_t field : {checksum_, total_size_}) {
    for (unsigned shift = 0; shift < 32; shift += 8)
      output.push_back(static_cast<char>(field >> shift));
  }
  return output;
}

}  // namespace prws::handlers
