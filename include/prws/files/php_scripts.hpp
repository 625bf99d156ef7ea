#pragma once

#include "prws/files/allowed_roots.hpp"

namespace prws::files {

// True if a file with this name may hold PHP source: a script, an include file, or a backup.
bool may_be_php_source(std::string_view file_name);

struct ScriptMatch {
  std::string url_path;
  ResolvedPath file;
};

// The script that `url_path` names: its first segment that is a regular .php file, or else the
// index.php of the directory that it names, if `options` allow that one to run.
std::optional<ScriptMatch> find_php_script(const routing::VirtualHost& site, AllowedRoots& roots,
                                           const routing::UpstreamOptions& options,
                                           const std::string& url_path);

}  // namespace prws::files
