#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "prws/util/assert.hpp"

namespace prws::http {

// A request body on its way from the codec to the handler. While it is full, the codec stops
// reading the socket (HTTP/1) or withholds the stream's window (HTTP/2).
class BodyBuffer {
 public:
  enum class State : std::uint8_t { receiving, complete, failed };

  static constexpr std::size_t initial_capacity = 64 << 10;

  // For the codec.
  std::size_t get_free_size() const { return capacity_ - bytes_.size(); }
  std::size_t get_capacity() const { return capacity_; }
  void set_capacity(std::uint32_t capacity) { capacity_ = capacity; }
  void append(std::string_view bytes) {
    received_size_ += bytes.size();
    if (is_discarding_) {
      unacknowledged_size_ += bytes.size();
      return;
    }
    PRWS_ASSERT(bytes.size() <= get_free_size());
    bytes_ += bytes;
  }
  void set_state(State state) { state_ = state; }
  std::size_t get_unacknowledged_size() const { return unacknowledged_size_; }
  std::size_t acknowledge_consumed() { return std::exchange(unacknowledged_size_, 0); }

  // For the handler.
  std::string_view peek_bytes() const { return bytes_; }
  void consume_bytes(std::size_t count) {
    bytes_.erase(0, count);
    unacknowledged_size_ += count;
  }
  void release_buffer() {
    if (bytes_.empty()) std::string().swap(bytes_);
  }

  // Drops what is buffered and what is still to come.
  void discard() {
    is_discarding_ = true;
    unacknowledged_size_ += bytes_.size();
    std::string().swap(bytes_);
  }

  State get_state() const { return state_; }
  bool is_discarding() const { return is_discarding_; }
  std::uint64_t get_received_size() const { return received_size_; }
  std::size_t get_memory_usage() const { return sizeof *this + bytes_.capacity(); }

 private:
  std::string bytes_;
  std::uint64_t received_size_ = 0;
  std::size_t unacknowledged_size_ =
      0;  // consumed or discarded, and not yet returned to the HTTP/2 window
  std::uint32_t capacity_ = initial_capacity;
  State state_ = State::receiving;
  bool is_discarding_ = false;
};

}  // namespace prws::http
