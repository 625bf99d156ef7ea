#pragma once

#include <openssl/pem.h>

#include <string>

#include "prws/tls/unique_handle.hpp"

namespace prws::tls {

// `text` must outlive the result.
inline UniqueHandle<BIO, BIO_free> open_memory_bio(const std::string& text) {
  return UniqueHandle<BIO, BIO_free>(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

// Returns null, and leaves an error in OpenSSL's queue, unless `pem` has a key with no passphrase.
inline UniqueHandle<EVP_PKEY, EVP_PKEY_free> parse_private_key(const std::string& pem) {
  const auto refuse_passphrase = [](char*, int, int, void*) { return -1; };  // or OpenSSL prompts
  return UniqueHandle<EVP_PKEY, EVP_PKEY_free>(
      PEM_read_bio_PrivateKey(open_memory_bio(pem).get(), nullptr, refuse_passphrase, nullptr));
}

}  // namespace prws::tls
