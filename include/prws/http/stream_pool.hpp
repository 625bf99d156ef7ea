#pragma once

#include "prws/http/stream.hpp"

namespace prws::http {

// Recycles the streams of one block, so that a cache hit allocates nothing.
//
// A forwarded stream ends in another block than it began in. It goes to a list of the thread,
// so that forwarded requests reuse a few streams that are in the CPU's cache.
class StreamPool {
 public:
  Stream& acquire_stream() {
    StreamList& streams = !free_streams_.empty() ? free_streams_ : get_thread_list();
    if (streams.empty()) return *new Stream;
    Stream& stream = streams.back();
    streams.pop_back();
    return stream;
  }

  // `stream` must be in no list.
  void release_stream(Stream& stream) {
    const bool goes_to_thread =
        stream.was_forwarded && get_thread_list().size() < max_thread_streams;
    if (!goes_to_thread && free_streams_.size() == max_free_streams) {
      delete &stream;
      return;
    }
    stream.reset();
    (goes_to_thread ? get_thread_list() : free_streams_).push_back(stream);
  }

 private:
  static constexpr std::size_t max_free_streams = 32;
  static constexpr std::size_t max_thread_streams = 128;

  struct FreeList : StreamList {
    ~FreeList() { clear_and_dispose(std::default_delete<Stream>()); }
  };

  static FreeList& get_thread_list() {
    thread_local FreeList streams;
    return streams;
  }

  FreeList free_streams_;
};

}  // namespace prws::http
