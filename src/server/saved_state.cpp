#include "prws/server/saved_state.hpp"

#include <boost/lockfree/stack.hpp>

#include "prws/server/block.hpp"

namespace prws::server {
namespace {

constexpr std::size_t max_free_states = 1024;
constexpr std::size_t max_recycled_input_size = 1 << 10;

// A connection with a response in progress may always keep this much, which is one stream and one
// minimal write. Otherwise a flood of stalled clients could abort other clients' downloads.
constexpr std::size_t guaranteed_size = 12 << 10;

// A connection that needs more must leave the rest of connections.memory for that guarantee.
constexpr unsigned max_unguaranteed_percent = 87;

// Above this share of connections.memory, a response that waits for its client frees its buffer.
constexpr unsigned buffer_release_percent = 25;

}  // namespace

struct SavedStateStore::FreeList
    : boost::lockfree::stack<SavedState*, boost::lockfree::capacity<max_free_states>> {};

SavedStateStore::SavedStateStore(util::MemoryBudget& budget)
    : budget_(budget), free_list_(std::make_unique<FreeList>()) {}

SavedStateStore::~SavedStateStore() { free_list_->consume_all(std::default_delete<SavedState>()); }

void SavedStateStore::restore(Block& block) {
  SavedState* state = block.connection->saved_state;
  if (state == nullptr) return;
  block.input.append(state->input);
  block.input.scanned_size = state->scanned_size;
  block.streams.swap(state->streams);
  block.pending_output.swap(state->pending_output);
  block.memory = std::move(state->memory);
}

bool SavedStateStore::try_save(Block& block) {
  Connection& connection = *block.connection;
  const std::string_view input = block.input.get_bytes();
  std::size_t size =
      input.size() + (block.pending_output.empty() ? 0 : block.pending_output.capacity());
  if (const tls::TlsSession* tls = connection.get_tls()) size += tls->get_buffered_bytes();
  if (size == 0 && block.streams.empty()) [[likely]] {
    discard(connection);
    return true;
  }

  size += sizeof(SavedState);
  const bool must_release_buffers = budget_.is_above(buffer_release_percent);
  for (http::Stream& stream : block.streams) {
    size += stream.get_memory_usage();
    if (stream.exchange != nullptr) size += stream.exchange->get_memory_usage();
    const bool waits_for_client = stream.wait.reason == http::WaitReason::flow_control ||
                                  !connection.ownership.has_events(os::writable);
    if (must_release_buffers && waits_for_client) stream.response_body.release_buffers();
  }
  const unsigned max_percent = size > guaranteed_size ? max_unguaranteed_percent : 100;
  if (!block.memory.try_resize(budget_, size, max_percent)) {
    if (size > guaranteed_size || (block.streams.empty() && block.pending_output.empty()))
      return false;
    block.memory.resize(budget_, size);
  }

  SavedState& state = get_or_create(connection);
  for (http::Stream& stream : block.streams) stream.detach_from_input();
  // Assignment could keep a larger buffer, or double this one.
  if (input.size() > state.input.capacity() || state.input.capacity() > max_recycled_input_size) {
    std::string(input).swap(state.input);
  } else {
    state.input = input;
  }
  state.scanned_size = block.input.scanned_size;
  state.streams.swap(block.streams);
  state.pending_output.swap(block.pending_output);
  state.memory = std::move(block.memory);
  return true;
}

std::string SavedStateStore::take_pending_output(Connection& connection) {
  return connection.saved_state != nullptr
             ? std::exchange(connection.saved_state->pending_output, {})
             : std::string();
}

// The session's reservation covers the handshake's output.
void SavedStateStore::save_pending_output(Connection& connection, std::string output) {
  if (output.empty()) return discard(connection);
  get_or_create(connection).pending_output = std::move(output);
}

SavedState& SavedStateStore::get_or_create(Connection& connection) {
  if (connection.saved_state == nullptr && !free_list_->pop(connection.saved_state)) {
    connection.saved_state = new SavedState;
  }
  return *connection.saved_state;
}

void SavedStateStore::discard(Connection& connection) {
  if (connection.saved_state == nullptr) return;
  SavedState* state = std::exchange(connection.saved_state, nullptr);
  PRWS_ASSERT(state->streams.empty());
  state->input.clear();
  state->scanned_size = 0;
  std::string().swap(state->pending_output);
  state->memory.release();
  if (state->input.capacity() > max_recycled_input_size || !free_list_->push(state)) delete state;
}

}  // namespace prws::server
