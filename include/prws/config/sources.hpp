#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "prws/config/assignment.hpp"

namespace prws::config {

// A setting that was changed on the running server.
struct LiveChange {
  Assignment assignment;
  std::vector<std::string> in_file;  // the key's value in the file at the time of the change
};

// The sources of the settings, in increasing precedence: the files, the command line and live
// changes. It is a value type: a change is made on a copy, which replaces the original only if the
// change could be applied. The methods that modify it throw Error.
class ConfigSources {
 public:
  // `file` may be empty.
  ConfigSources(std::string file, Assignments flags, std::vector<LiveChange> live_changes = {});

  const std::string& get_file_path() const { return file_; }
  const std::vector<LiveChange>& get_live_changes() const { return live_changes_; }

  // In order of application. Options that need a restart keep the values that they had at startup.
  Assignments get_effective_assignments() const;

  // The assignments that would be effective after a restart.
  Assignments get_written_assignments() const;

  // The absolute paths of the files that the config file includes, in order of application.
  std::vector<std::string> list_included_files() const;

  // Returns a copy for display, in which `mask_upstream_secrets` has replaced the secret values.
  ConfigSources copy_without_secrets() const;

  // Reads the files again, and drops each live change whose key has since changed in them.
  void reload_file();

  // The keys whose written values take effect only after a restart.
  std::vector<std::string> list_keys_needing_restart() const;

  // Adds a live change, and returns its key in canonical form.
  std::string set(Assignment assignment);

  // Drops the live change of `key`, or all of them if `key` is empty.
  void reset(std::string_view key);

 private:
  void read_file();

  std::string file_;
  Assignments file_assignments_;
  Assignments flags_;
  std::vector<LiveChange> live_changes_;
  Assignments startup_assignments_;  // of the options that need a restart
};

}  // namespace prws::config
