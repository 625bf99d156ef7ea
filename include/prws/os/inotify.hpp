#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "prws/os/descriptor.hpp"

namespace prws::os {

class Inotify {
 public:
  enum class Scope : std::uint8_t {
    names,      // of a directory: entries that appear, disappear or change attributes
    contents,   // the same, and writes to its files
    attributes  // of one file, including its link count
  };

  struct Event {
    enum class Kind : std::uint8_t {
      modified,
      completed,  // closed after writing, or renamed to this name
      unlinked_or_created,
      attributes_changed,
      queue_overflow,
      unmounted
    };

    Kind kind;
    int watch_descriptor;
    std::string_view name;  // empty for the watched inode itself
  };

  // If fs.inotify.max_user_instances is reached, every `add_watch` fails with EMFILE.
  Inotify();

  int fd() const { return fd_.get(); }

  // Returns the watch descriptor, which is the same for the same inode, or -1 with errno.
  int add_watch(int fd, Scope scope) const;
  void remove_watch(int watch_descriptor) const;

  // Reports the events that are queued at the time of the call.
  void read_events(const std::function<void(const Event&)>& handle_event) const;

  // fs.inotify.max_user_watches.
  static std::uint64_t read_watch_limit();

 private:
  Descriptor fd_;
};

}  // namespace prws::os
