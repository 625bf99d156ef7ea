#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace prws::test {

// Each target defines this.
void fuzz(std::string_view input);

inline void require(bool condition, const char* description) {
  if (condition) return;
  std::fprintf(stderr, "property failed: %s\n", description);
  std::abort();
}

}  // namespace prws::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  prws::test::fuzz({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
