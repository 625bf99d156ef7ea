#pragma once

#include <memory>
#include <string>

#include "prws/http/stream.hpp"

namespace prws::server {

class Block;
struct Connection;

// What a connection keeps between passes while it is not idle, so that it can release its block.
struct SavedState {
  std::string input;
  std::uint32_t scanned_size = 0;
  http::StreamList streams;
  std::string pending_output;
  util::MemoryReservation memory;
};

// Moves state between blocks and connections, recycles SavedState objects, and counts their memory
// against connections.memory. Thread-safe, for a connection that the caller owns.
class SavedStateStore {
 public:
  explicit SavedStateStore(util::MemoryBudget& budget);
  ~SavedStateStore();

  // From the connection to the block, at the start of a pass.
  static void restore(Block& block);

  // From the block to the connection. Returns false, and moves nothing, if the memory cannot be
  // reserved.
  bool try_save(Block& block);

  // The same two, for the output of a TLS handshake, which runs without a block.
  static std::string take_pending_output(Connection& connection);
  void save_pending_output(Connection& connection, std::string output);

  // Its streams must have been removed.
  void discard(Connection& connection);

 private:
  struct FreeList;

  SavedState& get_or_create(Connection& connection);

  util::MemoryBudget& budget_;
  std::unique_ptr<FreeList> free_list_;
};

}  // namespace prws::server
