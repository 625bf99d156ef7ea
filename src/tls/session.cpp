#include "prws/tls/session.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

// OpenSSL's error queue belongs to the thread, and a connection moves between threads. So nothing
// here reads the queue, and every call that fails clears it.
namespace prws::tls {

// Attaches the input and the output to the BIO for the duration of one call.
class TlsSession::IoScope {
 public:
  IoScope(TlsSession& session, std::string_view ciphertext, std::string& output)
      : session_(session) {
    session.input_ =
        session.pending_input_.empty() ? ciphertext : session.pending_input_.append(ciphertext);
    session.output_ = &output;
  }
  IoScope(const IoScope&) = delete;
  IoScope& operator=(const IoScope&) = delete;
  ~IoScope() {
    if (session_.input_.size() != session_.pending_input_.size()) {
      std::string(session_.input_).swap(session_.pending_input_);
    }
  }

 private:
  TlsSession& session_;
};

BIO* TlsSession::create_bio(TlsSession& session) {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* created = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "prws");
    BIO_meth_set_read_ex(
        created, [](BIO* bio, char* buffer, std::size_t size, std::size_t* read_size) {
          std::string_view& unread = static_cast<TlsSession*>(BIO_get_data(bio))->input_;
          *read_size = unread.copy(buffer, size);
          unread.remove_prefix(*read_size);
          *read_size == 0 ? BIO_set_retry_read(bio) : BIO_clear_retry_flags(bio);
          return *read_size == 0 ? 0 : 1;
        });
    BIO_meth_set_write_ex(
        created, [](BIO* bio, const char* bytes, std::size_t size, std::size_t* written_size) {
          static_cast<TlsSession*>(BIO_get_data(bio))->output_->append(bytes, size);
          *written_size = size;
          return 1;
        });
    BIO_meth_set_ctrl(created, [](BIO*, int command, long, void*) {
      return command == BIO_CTRL_FLUSH ? 1L : 0L;
    });
    return created;
  }();
  BIO* bio = BIO_new(method);
  if (bio == nullptr) return nullptr;
  BIO_set_data(bio, &session);
  BIO_set_init(bio, 1);
  return bio;
}

TlsSession::TlsSession(std::string_view initial_input) : pending_input_(initial_input) {}
TlsSession::~TlsSession() { SSL_free(ssl_); }

void TlsSession::attach_connection(SSL* connection) {
  ssl_ = connection;
  BIO* bio = ssl_ != nullptr ? create_bio(*this) : nullptr;
  has_failed_ = bio == nullptr;
  if (bio != nullptr) SSL_set_bio(ssl_, bio, bio);
}

TlsSession::Handshake TlsSession::do_handshake(std::string_view ciphertext, std::string& output) {
  if (has_failed_) return Handshake::failed;
  const IoScope scope(*this, ciphertext, output);
  has_input_ = is_established_ = SSL_do_handshake(ssl_) == 1;
  ERR_clear_error();
  if (is_established_) return Handshake::done;
  return SSL_want_read(ssl_) && input_.empty() ? Handshake::unfinished : Handshake::failed;
}

std::string_view TlsSession::describe_handshake_failure() const {
  const long result = ssl_ != nullptr ? SSL_get_verify_result(ssl_) : X509_V_OK;
  return result != X509_V_OK ? X509_verify_cert_error_string(result) : "the TLS handshake failed";
}

std::string_view TlsSession::get_alpn_protocol() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(ssl_, &name, &size);
  return {reinterpret_cast<const char*>(name), size};
}

bool TlsSession::was_resumed() const { return SSL_session_reused(ssl_) == 1; }

TlsSession::Decrypted TlsSession::decrypt(std::string_view ciphertext, std::span<char> buffer,
                                          std::string& output) {
  const IoScope scope(*this, ciphertext, output);
  std::size_t size = 0;
  for (has_input_ = true; has_input_ && !has_ended_ && size < buffer.size();) {
    std::size_t count = 0;
    if (SSL_read_ex(ssl_, &buffer[size], buffer.size() - size, &count) == 1) {
      size += count;
      has_input_ = !input_.empty() || SSL_has_pending(ssl_) == 1;
    } else if (SSL_want_read(ssl_)) {
      has_input_ = !input_.empty();
    } else {
      has_ended_ = true;
      has_failed_ = (SSL_get_shutdown(ssl_) & SSL_RECEIVED_SHUTDOWN) == 0;
      ERR_clear_error();
    }
  }
  return {size, has_ended_ && size == 0};
}

void TlsSession::encrypt(std::string_view plaintext, std::string& output) {
  output_ = &output;
  std::size_t count = 0;
  if (has_failed_ || plaintext.empty() ||
      SSL_write_ex(ssl_, plaintext.data(), plaintext.size(), &count) == 1) {
    return;
  }
  has_input_ = has_ended_ = has_failed_ = true;
  ERR_clear_error();
}

void TlsSession::send_close_notify(std::string& output) {
  output_ = &output;
  if (!has_failed_ && SSL_shutdown(ssl_) < 0) ERR_clear_error();
}

}  // namespace prws::tls
