#pragma once

#include <memory>

#include "prws/files/body.hpp"
#include "prws/files/path_resolver.hpp"

// Reading one whole version of a file. Every function here may block.
namespace prws::files {

struct ReadOptions {
  // The body that the result replaces. It is returned again if the content is the same.
  std::shared_ptr<const Body> previous;
  bool may_trust_timestamps = false;  // no event has invalidated `previous`
  bool may_keep_open = true;          // a file that is not read into memory
};

// Reads the regular file `file` from `fd`. Null, with errno, on failure: EAGAIN if a write does not
// finish in time.
std::shared_ptr<const Body> read_body(os::Descriptor fd, const ResolvedPath& file,
                                      const FileWatcher& watcher, CacheMemory& memory,
                                      const ReadOptions& options);

// A snapshot of a body that is served from its descriptor. Null if the file has changed, or if the
// snapshot would fill the cache budget above `max_percent`.
std::shared_ptr<const Body> create_snapshot(const Body& body, CacheMemory& memory,
                                            unsigned max_percent);

// Whether the file at `path` is still the version in `body`.
bool is_current_version(const Body& body, const std::string& path);

// Blocks until no in-place write to the open file of `body` appears to be in progress: the file was
// closed, is quiet, or is only appended to. Returns false if that takes more than about a second.
bool wait_for_writer(const Body& body);

}  // namespace prws::files
