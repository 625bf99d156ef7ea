#pragma once

#include <cstdio>
#include <cstdlib>

// Aborts if an invariant of prws is broken, in every build type. Never use it on client input.
#define PRWS_ASSERT(condition) \
  ((condition) ? void() : ::prws::util::fail_assertion(#condition, __FILE__, __LINE__))

namespace prws::util {

[[noreturn, gnu::cold]] inline void fail_assertion(const char* condition, const char* file,
                                                   int line) {
  std::fprintf(stderr, "prws: assertion failed at %s:%d: %s\n", file, line, condition);
  std::abort();
}

}  // namespace prws::util
