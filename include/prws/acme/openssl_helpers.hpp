#pragma once

#include <openssl/bio.h>
#include <openssl/err.h>

#include <string>

#include "prws/acme/error.hpp"
#include "prws/tls/unique_handle.hpp"

namespace prws::acme {

// Throws Error unless `has_succeeded`. `action` completes "OpenSSL cannot ...".
inline void check_openssl(bool has_succeeded, const std::string& action) {
  if (has_succeeded) return;
  ERR_clear_error();
  throw Error(ErrorReason::internal, "OpenSSL cannot " + action);
}

// Returns what `write_object` writes to a BIO. It must return a positive number for success.
std::string serialize_object(auto write_object) {
  const tls::UniqueHandle<BIO, BIO_free> bio(BIO_new(BIO_s_mem()));
  check_openssl(bio && write_object(bio.get()) > 0, "serialise a key or a certificate");
  char* data = nullptr;
  const long size = BIO_get_mem_data(bio.get(), &data);
  return {data, static_cast<std::size_t>(size)};
}

}  // namespace prws::acme
