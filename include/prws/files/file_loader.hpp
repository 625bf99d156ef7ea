#pragma once

#include "prws/files/cache_key.hpp"
#include "prws/files/path_resolver.hpp"
#include "prws/files/resource.hpp"
#include "prws/files/secret_files.hpp"
#include "prws/routing/router.hpp"

namespace prws::files {

struct LoadContext {
  const FileWatcher& watcher;
  CacheMemory& memory;
  SecretFiles& secret_files;
  DirectoryCache* directory_cache = nullptr;
  DeviceGuard enter_device = allow_any_device;

  const Resource* previous = nullptr;  // the resource being replaced, whose bodies may be reused
  bool has_previous_expired = false;   // as opposed to being invalidated by an event or a reload
  bool may_keep_open = true;           // a file that is not read into memory
  bool should_watch_file = false;      // for new hard links, which a directory watch misses
};

// Resolves a URL path to a resource. May block. It has no side effects, so it can be restarted
// after `context.enter_device` has thrown.
Resource load_resource(const routing::Router& router, const CacheKey& key,
                       const LoadContext& context);

}  // namespace prws::files
