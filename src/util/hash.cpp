#include "prws/util/hash.hpp"

#include <xxhash.h>

#include <random>

namespace prws::util {

std::uint64_t hash_text(std::string_view text, std::uint64_t salt) {
  static const std::uint64_t seed = [] {
    std::random_device random;
    return std::uniform_int_distribution<std::uint64_t>()(random);
  }();
  return XXH3_64bits_withSeed(text.data(), text.size(), seed ^ salt);
}

}  // namespace prws::util
