#include "prws/telemetry/process_stats.hpp"

#include <sys/resource.h>

#include <cerrno>
#include <ctime>
#include <fstream>
#include <limits>
#include <mutex>

#include "prws/os/file.hpp"

namespace prws::telemetry {
namespace {

const CalendarTime process_start_time = std::chrono::system_clock::now();

std::mutex reload_mutex;
ReloadStatus reload_status{true, process_start_time, process_start_time};

std::optional<std::uint64_t> get_soft_limit(int resource) {
  rlimit limit{};
  if (::getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

void read_status_file(ProcessStats& stats) {
  std::ifstream file("/proc/self/status");
  std::uint64_t value = 0;
  for (std::string key; file >> key;
       file.ignore(std::numeric_limits<std::streamsize>::max(), '\n')) {
    if (key == "VmSize:" && file >> value) stats.virtual_bytes = value << 10;
    if (key == "VmRSS:" && file >> value) stats.resident_bytes = value << 10;
    if (key == "Threads:" && file >> value) stats.thread_count = value;
  }
}

// Since Linux 6.2, the directory's size is the count. A scan takes time proportional to it.
std::optional<std::uint64_t> count_descriptors(std::optional<std::uint64_t> max_count) {
  const std::string path = "/proc/self/fd";
  if (const auto info = os::stat_file(path); info && info->size > 0) return info->size;
  const os::Descriptor directory = os::open_file(path);
  std::uint64_t count = 0;
  const auto count_entry = [&](std::string_view /*name*/) {
    ++count;
    return true;
  };
  constexpr std::uint64_t scan_descriptor_count = 2;  // `directory`, and one in scan_directory
  if (directory && os::scan_directory(directory.get(), count_entry))
    return count - scan_descriptor_count;
  return errno == EMFILE ? max_count : std::nullopt;
}

}  // namespace

ProcessStats read_process_stats() {
  ProcessStats stats;
  stats.start_time = process_start_time;
  timespec cpu_time{};
  ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu_time);
  stats.cpu_time = cpu_time.tv_sec * 1s + cpu_time.tv_nsec * 1ns;
  stats.max_virtual_bytes = get_soft_limit(RLIMIT_AS);
  stats.max_descriptor_count = get_soft_limit(RLIMIT_NOFILE);
  stats.descriptor_count = count_descriptors(stats.max_descriptor_count);
  read_status_file(stats);
  return stats;
}

void record_reload(bool is_successful) {
  const std::lock_guard lock(reload_mutex);
  reload_status.is_successful = is_successful;
  reload_status.attempt_time = std::chrono::system_clock::now();
  if (is_successful) reload_status.success_time = reload_status.attempt_time;
}

ReloadStatus get_reload_status() {
  const std::lock_guard lock(reload_mutex);
  return reload_status;
}

}  // namespace prws::telemetry
