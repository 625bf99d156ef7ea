#pragma once

#include <memory>
#include <optional>
#include <string>

#include "prws/files/write_detector.hpp"

namespace prws::files {

// Polls an open file until it has read a version that nobody was writing. Where the timestamps
// cannot prove that, the content is hashed first, and has to be the same when it is read.
class VersionReader {
 public:
  static constexpr Duration max_poll_interval = 10ms;

  struct Options {
    const Body* previous = nullptr;
    std::uint64_t max_read_size = max_hashed_file_size;
    std::optional<unsigned> max_percent = {};  // of the cache budget
    Duration min_stability = {};
  };

  struct Version {
    os::FileInfo info;
    std::string hash = {};
    // A snapshot, or a local_file that still lacks its descriptor. Null if it equals `previous`.
    std::shared_ptr<Body> body = {};
    bool is_growing = false;
  };

  VersionReader(int fd, const WriteEventSource& source, CacheMemory& memory, const Options& options)
      : fd_(fd), source_(source), memory_(memory), options_(options), detector_(fd, source) {}

  // `info` is a recent stat of the file. Empty, with errno, on failure: EAGAIN after the timeout.
  std::optional<Version> read_version(std::optional<os::FileInfo> info);

 private:
  struct Sample {
    os::FileInfo info;
    std::string hash;
    Instant time;
    Duration required_stability;
  };

  // An empty result with errno 0 or ENODATA asks for another attempt.
  std::optional<Version> try_read(const os::FileInfo& info);
  std::optional<Version> read_log(const os::FileInfo& info);
  std::optional<Version> read_content(const os::FileInfo& info);
  bool has_been_stable(const os::FileInfo& info) const;

  const int fd_;
  const WriteEventSource source_;
  CacheMemory& memory_;
  Options options_;
  WriteDetector detector_;
  std::optional<Sample> sample_;
  bool has_silent_writer_ = false;  // the content changed and the timestamps did not
};

}  // namespace prws::files
