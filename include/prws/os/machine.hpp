#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace prws::os {

// The lowest limits among this process's cgroups, for cgroup v1 or v2.
struct CgroupLimits {
  std::optional<double> cores;
  std::optional<std::uint64_t> memory;
};

// `root` is the directory that contains proc/ and sys/.
CgroupLimits read_cgroup_limits(const std::filesystem::path& root = "/");

// The minimum of the hardware's resources and the cgroup's limits. Under RLIMIT_AS or RLIMIT_DATA,
// half of that limit is usable memory. The other half is left for thread stacks, malloc arenas and
// the program, so the number of cores, which determines the thread count, is limited too.
unsigned get_usable_cores();
std::uint64_t get_usable_memory();

// Configures malloc and the default thread stack size. Call it before any thread starts.
void configure_allocator();

// Returns free heap memory to the kernel, including that of threads that have exited.
void trim_heap();

// Raises the soft RLIMIT_NOFILE to the hard limit, up to 2^20, and returns it.
unsigned raise_descriptor_limit();

}  // namespace prws::os
