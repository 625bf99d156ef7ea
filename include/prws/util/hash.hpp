#pragma once

#include <cstdint>
#include <string_view>

namespace prws::util {

// Each process uses a random seed, so that clients cannot choose keys that collide.
std::uint64_t hash_text(std::string_view text, std::uint64_t salt = 0);

}  // namespace prws::util
