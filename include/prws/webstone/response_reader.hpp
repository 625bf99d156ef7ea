#pragma once

#include <memory>
#include <optional>
#include <string>

#include "prws/webstone/results.hpp"

namespace prws::webstone {

// Reads one HTTP/1.0 response until EOF, like WebStone. Unlike WebStone, it also validates the
// response.
class ResponseReader {
 public:
  struct Validation {
    std::optional<Failure> failure;
    std::string reason = {};
  };

  // Reads the available input. Returns nullopt until the connection has closed.
  std::optional<Validation> read(int socket, std::optional<std::uint64_t> listed_size);

  std::uint64_t get_byte_count() const { return bytes_; }

 private:
  bool parse_head();
  Validation validate_response(std::optional<std::uint64_t> listed_size) const;

  std::string head_;
  std::size_t head_size_ = 0;
  unsigned status_ = 0;  // 0 until the headers are complete
  std::optional<std::uint64_t> content_length_;
  std::uint64_t bytes_ = 0;
};

}  // namespace prws::webstone
