#pragma once

#include <cstdint>
#include <ctime>
#include <memory>
#include <string>
#include <vector>

struct ssl_st;
struct x509_st;

namespace prws::tls {

struct CertificateInfo {
  std::string file;
  std::string names;  // the DNS names, separated by spaces
  std::time_t expires = 0;
  std::string problem;  // why the files that are now on disk were rejected, if they were
};

struct PemFile {
  std::string path;
  std::string content;
};

// A certificate chain with its private key. Immutable.
class CertifiedKey {
 public:
  // Throws std::runtime_error, naming the file, if one is unreadable, truncated or mismatched.
  CertifiedKey(const std::string& certificate_file, const std::string& key_file);
  CertifiedKey(const PemFile& certificate_file, const PemFile& key_file);
  ~CertifiedKey();

  // A connection holds one certificate for each key type, and OpenSSL selects among them.
  bool add_to_connection(ssl_st* connection) const;

  // Throws std::runtime_error, with the expiry date.
  void require_unexpired() const;

  // Whether the files are unchanged since this was loaded. Throws std::system_error.
  bool matches_files(const std::string& certificate_file, const std::string& key_file) const;

  // Such as "RSA" or "EC".
  std::string get_key_type() const;
  x509_st* get_leaf() const;
  const CertificateInfo& get_info() const { return info_; }

 private:
  struct Objects;
  std::uint64_t content_hash_ = 0;
  std::unique_ptr<Objects> objects_;
  CertificateInfo info_;
};

using CertifiedKeys = std::vector<std::shared_ptr<const CertifiedKey>>;

}  // namespace prws::tls
