#include "prws/upstream/connection.hpp"

#include "prws/net/socket.hpp"
#include "prws/net/transfers.hpp"
#include "prws/os/epoll.hpp"
#include "prws/os/mapping.hpp"

namespace prws::upstream {
namespace {

using telemetry::UpstreamError;

constexpr std::size_t tls_record_size = 16 << 10;
constexpr std::size_t tls_session_memory = 24 << 10;

}  // namespace

Connection::Connection(os::Descriptor socket, SocketWatcher* watcher)
    : watcher_(watcher), socket_(std::move(socket)) {
  if (watcher_ == nullptr) return;
  ++watcher_->open_count;
  registration_.shard_selector = watcher_->next_shard_selector++;
  if (!watcher_->slots.can_store(socket_.get())) return;
  slot_ = &watcher_->slots[socket_.get()];
  slot_->events = 0;
}

Connection::~Connection() {
  if (watcher_ == nullptr) return;
  if (slot_ != nullptr) slot_->lessee = SocketWatcher::nobody;
  watcher_->shards.remove_closing_socket(socket_.get(), registration_);
  --watcher_->open_count;
}

void Connection::start_tls(const tls::ClientContext& context, const std::string& server_name) {
  tls_ = std::make_unique<TlsState>();
  tls_->session.attach_connection(context.create_connection(server_name));
}

// It asks the kernel, because an event may be left from an earlier socket with this descriptor.
std::optional<Failure> Connection::advance_connect() {
  if (!is_connected_) {
    has_events(0);
    ready_ = os::poll_events(socket_.get());
    if ((ready_ & os::writable) == 0) return std::nullopt;
    const int error = (ready_ & os::hung_up) != 0 ? net::get_connect_error(socket_.get()) : 0;
    if (error != 0) return Failure{UpstreamError::connect_failed, os::describe_errno(error)};
    is_connected_ = true;
  }
  if (tls_) return advance_handshake();
  is_established_ = true;
  return std::nullopt;
}

os::Events Connection::get_connect_interest() const {
  return is_connected_ && tls_ && tls_->unsent_ciphertext.empty() ? os::readable : os::writable;
}

// The last message of the handshake is sent with the request.
std::optional<Failure> Connection::advance_handshake() {
  using Handshake = tls::TlsSession::Handshake;
  std::array<char, tls_record_size> buffer;
  for (ssize_t size = 0; size != -EAGAIN;) {
    const Handshake result = tls_->session.do_handshake(
        {buffer.data(), static_cast<std::size_t>(size)}, tls_->unsent_ciphertext);
    if (result == Handshake::failed)
      return Failure{UpstreamError::tls_failed,
                     std::string(tls_->session.describe_handshake_failure())};
    is_established_ = result == Handshake::done;
    if (is_established_) return std::nullopt;

    SendBuffer no_plaintext;
    if (has_unsent_bytes(no_plaintext))
      commit_send(no_plaintext, net::send_bytes(socket_.get(), tls_->unsent_ciphertext));
    size = net::receive_bytes(socket_.get(), buffer);
    if (size <= 0 && size != -EAGAIN)
      return Failure{UpstreamError::tls_failed,
                     "the server closed the connection during the handshake"};
  }
  clear_events(os::readable);
  return std::nullopt;
}

bool Connection::has_unsent_bytes(const SendBuffer& buffer) const {
  return buffer.sent_size < buffer.bytes.size() || (tls_ && !tls_->unsent_ciphertext.empty());
}

std::span<char> Connection::prepare_send(SendBuffer& buffer) {
  const std::span<char> plaintext = std::span(buffer.bytes).subspan(buffer.sent_size);
  if (!tls_) return plaintext;
  tls_->session.encrypt({plaintext.data(), plaintext.size()}, tls_->unsent_ciphertext);
  buffer.sent_size = buffer.bytes.size();
  return tls_->unsent_ciphertext;
}

bool Connection::commit_send(SendBuffer& buffer, ssize_t result) {
  const auto size = static_cast<std::size_t>(std::max<ssize_t>(result, 0));
  if (tls_) {
    tls_->unsent_ciphertext.substr(size).swap(tls_->unsent_ciphertext);
  } else {
    buffer.sent_size += size;
  }
  if (has_unsent_bytes(buffer)) clear_events(os::writable);
  return result >= 0 || result == -EAGAIN;
}

Connection::Received Connection::commit_receive(std::span<const char> buffer, ssize_t result) {
  if (result <= 0 && result != -EAGAIN) return {{}, true, static_cast<int>(-result)};
  const auto size = static_cast<std::size_t>(std::max<ssize_t>(result, 0));
  if (net::has_emptied_socket(size, buffer.size(), (ready_ & os::peer_closed) != 0))
    clear_events(os::readable);
  return tls_ ? decrypt_input({buffer.data(), size}) : Received{{buffer.data(), size}};
}

// The buffer holds all that one receive can complete, so no plaintext remains within OpenSSL.
Connection::Received Connection::decrypt_input(std::string_view ciphertext) {
  thread_local const os::Mapping memory(max_receive_size + 3 * tls_record_size);
  const std::span<char> buffer(memory.data(), memory.size());
  tls::TlsSession& session = tls_->session;
  const std::size_t size = session.decrypt(ciphertext, buffer, tls_->unsent_ciphertext).size;
  return {{buffer.data(), size}, session.has_ended(), session.has_failed() ? EPROTO : 0};
}

bool Connection::shut_down_sending() {
  if (tls_ && !std::exchange(tls_->has_sent_close_notify, true)) {
    tls_->session.send_close_notify(tls_->unsent_ciphertext);
    return false;
  }
  net::shut_down_sending(socket_.get());
  return true;
}

bool Connection::is_quiet() {
  if (has_events(os::readable) && net::peek_byte(socket_.get()) != -EAGAIN) return false;
  clear_events(os::readable);
  return true;
}

bool Connection::has_events(os::Events events) {
  if (slot_ != nullptr && slot_->events != 0) ready_ |= slot_->events.exchange(0);
  return (ready_ & events) != 0;
}

void Connection::poll_socket() { ready_ |= os::poll_events(socket_.get()); }

bool Connection::watch_socket(http::ConnectionId lessee, os::Events interest) {
  if (slot_ == nullptr) return false;
  if (slot_->lessee != lessee) slot_->lessee = lessee;
  if (slot_->interest != interest) slot_->interest = interest;
  return watcher_->shards.watch_socket(socket_.get(), registration_, interest);
}

std::size_t Connection::get_memory_usage() const {
  return sizeof *this + (tls_ ? tls_session_memory + tls_->unsent_ciphertext.capacity() : 0);
}

}  // namespace prws::upstream
