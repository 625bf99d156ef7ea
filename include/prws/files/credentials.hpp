#pragma once

#include <string>
#include <string_view>

#include "prws/files/resource.hpp"

namespace prws::files {

// Checks the value of an Authorization header against the password file `path`. The result's status
// is `ok`, with the user, or `unauthorized`, or `internal_error` if the file cannot be read. It
// blocks on the disk and computes a slow hash.
Resource check_password(const std::string& path, std::string_view authorization,
                        const FileWatcher& watcher);

}  // namespace prws::files
