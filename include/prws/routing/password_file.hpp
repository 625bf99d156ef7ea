#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "prws/os/file.hpp"

namespace prws::routing {

// The content of an htpasswd file.
struct UserTable {
  // `path` is used only in `warnings`.
  UserTable(std::string_view text, const std::string& path);

  // An unknown user costs a hash too, so that the response time does not reveal who exists.
  bool authenticate(const std::string& user, const std::string& password) const;

  std::unordered_map<std::string, std::string> hashes;  // by user; empty if the line is invalid
  std::string dummy_hash;                               // for unknown users
  std::vector<std::string> warnings;                    // about lines that are ignored
};

// An htpasswd file that is parsed once for each change of its content. Thread-safe.
class PasswordFile {
 public:
  struct ReadResult {
    std::shared_ptr<const UserTable> users;
    bool was_parsed = false;  // by this call
  };

  // Everything that holds an instance for `path` shares it, so a reload keeps the parsed table.
  static std::shared_ptr<PasswordFile> get_instance(const std::string& path);

  explicit PasswordFile(std::string path) : path_(std::move(path)) {}

  const std::string& get_path() const { return path_; }

  // Returns the file's current content. Throws std::system_error.
  ReadResult read_users();

 private:
  const std::string path_;
  std::mutex mutex_;
  std::shared_ptr<const UserTable> users_;
  std::uint64_t content_hash_ = 0;
  std::optional<os::FileInfo> stable_version_;  // empty if a write might not change the timestamps
};

}  // namespace prws::routing
