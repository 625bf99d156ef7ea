#include "prws/tls/ticket_keys.hpp"

#include <openssl/rand.h>

#include <algorithm>

namespace prws::tls {

std::optional<TicketKeys::Key> TicketKeys::get_encryption_key(Instant now) {
  const std::lock_guard lock(mutex_);
  discard_expired_keys(now);
  if (keys_.empty() || now - keys_.back().created >= rotation_period_) {
    Key key{{}, {}, {}, now};
    const auto randomize = [](auto& bytes) {
      return RAND_priv_bytes(bytes.data(), static_cast<int>(bytes.size())) == 1;
    };
    if (!randomize(key.name) || !randomize(key.cipher_key) || !randomize(key.mac_key)) {
      return std::nullopt;
    }
    keys_.push_back(key);
  }
  return keys_.back();
}

std::optional<TicketKeys::Key> TicketKeys::find_decryption_key(const unsigned char* name,
                                                               Instant now) {
  const std::lock_guard lock(mutex_);
  discard_expired_keys(now);
  const auto found = std::ranges::find_if(
      keys_, [&](const Key& key) { return std::equal(key.name.begin(), key.name.end(), name); });
  return found != keys_.end() ? std::optional(*found) : std::nullopt;
}

void TicketKeys::discard_expired_keys(Instant now) {
  std::erase_if(keys_, [&](const Key& key) { return now - key.created >= 2 * rotation_period_; });
}

}  // namespace prws::tls
