#pragma once

#include <cstdint>
#include <string_view>

namespace prws::handlers {

// Compresses a body as it arrives. Each part is compressed independently and flushed, so the client
// can decode it at once, and a response that waits holds no compressor memory.
class GzipEncoder {
 public:
  // The result is valid until this thread's next call on any encoder.
  std::string_view encode_part(std::string_view bytes, bool is_last);

 private:
  std::uint32_t checksum_ = 0;
  std::uint32_t total_size_ = 0;  // modulo 2^32, as gzip stores it
  bool has_started_ = false;
};

}  // namespace prws::handlers
