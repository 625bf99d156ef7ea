#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

struct bio_st;
struct ssl_st;

namespace prws::tls {

// The TLS state of one connection. It performs no I/O, so socket calls can be batched. Each call
// takes the ciphertext that was received, and appends the ciphertext to be sent to `output`.
class TlsSession {
 public:
  enum class Handshake { unfinished, done, failed };

  struct Decrypted {
    std::size_t size = 0;
    bool ended = false;  // the peer sent close_notify, or the session failed
  };

  explicit TlsSession(std::string_view initial_input = {});
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession();

  // Takes ownership of a context's new connection, which may be null. Call it once, first.
  void attach_connection(ssl_st* connection);
  bool has_connection() const { return ssl_ != nullptr; }

  Handshake do_handshake(std::string_view ciphertext, std::string& output);
  std::string_view describe_handshake_failure() const;
  bool is_established() const { return is_established_; }
  bool is_http2_negotiated() const { return get_alpn_protocol() == "h2"; }
  bool is_acme_negotiated() const { return get_alpn_protocol() == "acme-tls/1"; }
  bool was_resumed() const;
  bool has_ended() const { return has_ended_; }
  bool has_failed() const { return has_failed_; }

  Decrypted decrypt(std::string_view ciphertext, std::span<char> buffer, std::string& output);
  void encrypt(std::string_view plaintext, std::string& output);
  void send_close_notify(std::string& output);

  // Whether input is buffered here, where the poller cannot detect it.
  bool has_input() const { return has_input_; }
  std::size_t get_buffered_bytes() const { return pending_input_.size(); }

 private:
  class IoScope;
  static bio_st* create_bio(TlsSession& session);
  std::string_view get_alpn_protocol() const;

  ssl_st* ssl_ = nullptr;
  std::string pending_input_;  // ciphertext that OpenSSL has not consumed
  std::string_view input_;     // valid only during a call, like `output_`
  std::string* output_ = nullptr;
  bool is_established_ = false;
  bool has_input_ = true;
  bool has_ended_ = false;
  bool has_failed_ = false;
};

}  // namespace prws::tls
