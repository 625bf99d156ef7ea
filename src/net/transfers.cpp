#include "prws/net/transfers.hpp"

#include "prws/net/socket.hpp"
#include "prws/os/ring.hpp"

namespace prws::net {
namespace {

void transfer_all(std::span<Transfer> transfers, bool use_ring, auto prepare, auto call) {
  if (use_ring && transfers.size() > 1) {
    transfers = transfers.subspan(os::Ring::get_thread_instance().submit_batch(
        transfers.size(), [&](io_uring_sqe* entry, std::size_t i) { prepare(entry, transfers[i]); },
        [&](std::size_t i, int result) { transfers[i].result = result; }));
  }
  for (Transfer& transfer : transfers) transfer.result = call(transfer);
}

}  // namespace

void receive_all(std::span<Transfer> transfers, bool use_ring) {
  transfer_all(
      transfers, use_ring,
      [](io_uring_sqe* entry, const Transfer& in) {
        io_uring_prep_recv(entry, in.socket, in.bytes.data(), in.bytes.size(), MSG_DONTWAIT);
      },
      [](const Transfer& in) { return receive_bytes(in.socket, in.bytes); });
}

void send_all(std::span<Transfer> transfers, bool use_ring) {
  transfer_all(
      transfers, use_ring,
      [](io_uring_sqe* entry, const Transfer& out) {
        io_uring_prep_send(entry, out.socket, out.bytes.data(), out.bytes.size(),
                           get_send_flags(out.more));
      },
      [](const Transfer& out) {
        return send_bytes(out.socket, {out.bytes.data(), out.bytes.size()}, out.more);
      });
}

int probe_io_uring() { return os::Ring().get_error(); }

}  // namespace prws::net
