#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "prws/config/settings.hpp"
#include "prws/os/descriptor.hpp"

namespace prws::acme {

// Returns nullopt if the file does not exist. Throws Error.
std::optional<std::string> read_state_file(const std::string& path);

// The layout of state_directory/acme, which docs/https.md describes. Several processes may share
// it. A file is only replaced by a rename, so reading needs no lock. Immutable.
class Storage {
 public:
  explicit Storage(const config::Settings& settings);

  const std::string& get_root() const { return root_; }
  std::string get_account_key_path() const;
  std::string get_certificate_path(const std::string& host) const;
  std::string get_record_path(const std::string& host) const;
  std::string get_http_challenge_path(const std::string& token) const;
  std::string get_tls_challenge_path(const std::string& host) const;

  // The certificate files of `host` from every CA.
  std::vector<std::string> list_certificate_paths(const std::string& host) const;

  // Throws Error if a later release has changed the format. Returns false if the version is missing
  // or invalid.
  bool check_format_version() const;

 private:
  friend class StorageWriter;

  std::string root_;
  std::string http_challenge_directory_;
  std::string ca_id_;  // distinguishes the files of different values of acme.directory
};

// Holds the lock that lets one process at a time change the storage. The kernel releases it if the
// process is killed. The methods throw Error.
class StorageWriter {
 public:
  // Returns nullopt if another process holds the lock. It creates the directories, and removes the
  // challenges and temporary files of an earlier holder.
  static std::optional<StorageWriter> try_lock(const Storage& storage);

  // Replaces the file atomically and durably, with mode 0600.
  void write_file(const std::string& path, std::string_view content) const;

 private:
  StorageWriter(os::Descriptor lock, std::string temporary_directory)
      : lock_(std::move(lock)), temporary_directory_(std::move(temporary_directory)) {}

  os::Descriptor lock_;
  std::string temporary_directory_;
};

}  // namespace prws::acme
