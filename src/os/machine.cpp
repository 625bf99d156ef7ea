#include "prws/os/machine.hpp"

#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>

namespace prws::os {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t ample_address_space = 1ULL << 40;
constexpr std::uint64_t address_space_per_core = 64 << 20;
constexpr std::size_t reduced_stack_size = 1 << 20;

// Both limits count mapped memory, whether or not it is resident.
std::uint64_t get_address_space_limit() {
  rlimit address_space{};
  rlimit data{};
  ::getrlimit(RLIMIT_AS, &address_space);
  ::getrlimit(RLIMIT_DATA, &data);
  return std::min(address_space.rlim_cur, data.rlim_cur);
}

template <class Number>
void lower_limit(std::optional<Number>& limit, Number value) {
  limit = std::min(limit.value_or(value), value);
}

// The values "max" and -1 mean unlimited, and fail the extraction or the range check.
void read_limits(const fs::path& cgroup, CgroupLimits& limits) {
  double quota = 0;
  double period = 0;
  const bool has_quota = std::ifstream(cgroup / "cpu.max") >> quota >> period ||
                         (std::ifstream(cgroup / "cpu.cfs_quota_us") >> quota &&
                          std::ifstream(cgroup / "cpu.cfs_period_us") >> period);
  if (has_quota && quota > 0 && period > 0) lower_limit(limits.cores, quota / period);

  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    std::uint64_t bytes = 0;
    if (std::ifstream(cgroup / name) >> bytes) lower_limit(limits.memory, bytes);
  }
}

}  // namespace

CgroupLimits read_cgroup_limits(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    // A container may have only the last components of the path, mounted at the root.
    fs::path cgroup = root / "sys/fs/cgroup" / controllers;
    read_limits(cgroup, limits);
    for (const fs::path& component : fs::path(path).relative_path()) {
      read_limits(cgroup /= component, limits);
    }
  }
  return limits;
}

unsigned get_usable_cores() {
  cpu_set_t allowed;
  const double cores = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0
                           ? CPU_COUNT(&allowed)
                           : static_cast<double>(::sysconf(_SC_NPROCESSORS_ONLN));
  const auto core_count = static_cast<std::uint64_t>(
      std::ceil(std::min(cores, read_cgroup_limits().cores.value_or(cores))));
  return static_cast<unsigned>(
      std::clamp<std::uint64_t>(get_address_space_limit() / address_space_per_core, 1, core_count));
}

std::uint64_t get_usable_memory() {
  const auto installed = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::getpagesize());
  return std::min(
      {installed, read_cgroup_limits().memory.value_or(installed), get_address_space_limit() / 2});
}

void configure_allocator() {
  // By default, freeing a large buffer raises this threshold, and each arena then retains twice
  // that size, which malloc_trim does not release.
  ::mallopt(M_MMAP_THRESHOLD, 128 << 10);

  const std::uint64_t limit = get_address_space_limit();
  if (limit >= ample_address_space) return;
  // Each additional arena reserves 64 MiB of address space, and each default stack 8 MiB.
  ::mallopt(M_ARENA_MAX, static_cast<int>(std::max<std::uint64_t>(limit >> 30, 1)));
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, reduced_stack_size);
  ::pthread_setattr_default_np(&attributes);
  ::pthread_attr_destroy(&attributes);
}

void trim_heap() { ::malloc_trim(0); }

unsigned raise_descriptor_limit() {
  constexpr rlim_t max_useful_limit = 1 << 20;  // some containers allow a billion
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::min(limit.rlim_max, max_useful_limit);
  ::setrlimit(RLIMIT_NOFILE, &limit);
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<unsigned>(limit.rlim_cur);
}

}  // namespace prws::os
