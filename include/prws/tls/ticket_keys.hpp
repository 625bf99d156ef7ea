#pragma once

#include <array>
#include <deque>
#include <mutex>
#include <optional>

#include "prws/os/clock.hpp"

namespace prws::tls {

// The keys of session tickets, which are kept only in memory. Each key encrypts for one rotation
// period, decrypts for one more, and is then discarded. Thread-safe.
class TicketKeys {
 public:
  struct Key {
    std::array<unsigned char, 16> name;
    std::array<unsigned char, 32> cipher_key;
    std::array<unsigned char, 32> mac_key;
    Instant created;
  };

  explicit TicketKeys(Duration rotation_period) : rotation_period_(rotation_period) {}

  // Empty if the random number generator fails.
  std::optional<Key> get_encryption_key(Instant now);

  // `name` points to as many bytes as Key::name has.
  std::optional<Key> find_decryption_key(const unsigned char* name, Instant now);

 private:
  void discard_expired_keys(Instant now);

  const Duration rotation_period_;
  std::mutex mutex_;
  std::deque<Key> keys_;
};

}  // namespace prws::tls
