#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <unordered_map>

namespace prws::telemetry {

// A log with a dedicated writer thread, so that no caller blocks on a disk or a pipe. Each calling
// thread appends to its own buffer. Lines that do not fit are dropped and counted.
class LogFile {
 public:
  // `max_buffer_size` limits each thread's buffer. All buffers together are also limited to 1/16
  // of the usable memory.
  LogFile(std::string thread_name, std::size_t max_buffer_size);

  // Flushes the buffers, unless writing makes no progress for two seconds.
  ~LogFile();

  // An open log file that can be passed to `switch_to`.
  struct Destination;

  // `path` may also be "stdout" or "stderr". Throws std::system_error.
  static std::shared_ptr<Destination> open(const std::string& path);
  void switch_to(std::shared_ptr<Destination> destination);

  // Further files that share the buffers and the thread, by an id of the caller's choice.
  using Destinations = std::unordered_map<std::uint64_t, std::shared_ptr<Destination>>;
  void set_extra_destinations(Destinations destinations);

  // After a thread's first call, locks no mutex and does not use the heap.
  void append(std::string_view line);

  // The same, for an extra destination. No line may contain the byte 1.
  void append_to(std::uint64_t destination_id, std::string_view line);

  // Preserves the order of lines across threads, at the cost of a mutex.
  void append_in_order(std::string_view line);

 private:
  class Writer;
  std::shared_ptr<Writer> writer_;  // shared with the thread, which may be blocked at destruction
  std::thread thread_;
};

}  // namespace prws::telemetry
