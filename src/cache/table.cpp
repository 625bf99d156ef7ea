#include "prws/cache/table.hpp"

#include <bit>

namespace prws::cache {
namespace {

// For each object: its strings, its slot in the index, and heap fragmentation.
constexpr std::uint64_t allocator_overhead = 384;
// An entry is charged for these while it loads, so that admitting it does not raise its charge.
constexpr std::uint64_t estimated_header_size = 256;
constexpr std::uint64_t estimated_path_and_dependency_size = 768;
constexpr std::uint64_t kernel_bytes_per_watch = 1024;  // mostly the inode that it pins
constexpr std::size_t max_cold_candidates = 4096;

std::uint32_t get_fingerprint(const Entry& entry) { return entry.key.hash >> 32 | 1; }

constexpr std::uint64_t get_representation_overhead(std::size_t header_size) {
  return sizeof(files::Representation) + sizeof(files::Body) + 2 * allocator_overhead +
         2 * header_size;
}

bool has_large_snapshot(const Entry& entry) {
  const auto& identity = entry.resource.representations[0];
  return identity && identity->body->is_snapshot() &&
         identity->body->size > files::max_hashed_file_size;
}

}  // namespace

void Table::clear() {
  closable_.clear();
  descriptor_holders_.clear();
  for (Queue& queue : queues_) queue.clear_and_dispose(std::default_delete<Entry>());
}

std::uint64_t Table::estimate_overhead(const files::CacheKey& key) {
  return sizeof(Entry) + allocator_overhead + 3 * key.text.size() + kernel_bytes_per_watch +
         estimated_path_and_dependency_size + get_representation_overhead(estimated_header_size);
}

void Table::add(std::unique_ptr<Entry> owner) {
  index_.insert(owner.get());
  Entry& entry = *owner.release();
  entry.table = this;
  get_queue(State::loading).push_back(entry);
  set_bytes(entry, estimate_overhead(entry.key), 0);
}

void Table::admit(Entry& entry, bool is_hot) {
  if (entry.key.kind == files::CacheKey::Kind::password) {
    const bool is_accepted = entry.resource.status == http::Status::ok;
    move_to_queue(entry, is_accepted ? State::accepted_password : State::rejected_password);
  } else {
    is_hot = is_hot || get_ghost(entry) == get_fingerprint(entry);
    move_to_queue(entry, is_hot ? State::main_queue : State::small_queue);
  }
  ++usage_.entries;
  update_usage(entry);
}

void Table::update_usage(Entry& entry) {
  const files::Resource& resource = entry.resource;
  const files::DependencySet& dependencies = resource.dependencies;
  std::uint64_t overhead_bytes =
      sizeof entry + entry.get_extra_bytes() + allocator_overhead + entry.key_text.size() +
      resource.file.size() +
      (resource.script ? sizeof(files::PhpScript) + 3 * resource.script->file.size() : 0) +
      resource.reason.size() + resource.location.size() +
      dependencies.slots.capacity() * sizeof(files::DependencySet::Slot) +
      dependencies.watches.capacity() * sizeof(std::shared_ptr<files::Watch>) +
      (resource.has_file_watch ? kernel_bytes_per_watch : 0);
  std::uint64_t body_bytes = 0;
  unsigned descriptor_count = 0;
  for (const files::Representations* representations :
       {&resource.representations, &std::as_const(entry.compressed)}) {
    for (const auto& representation : *representations) {
      if (!representation) continue;
      const files::Body& body = *representation->body;
      const std::uint64_t window_bytes =
          body.windows ? files::FileWindows::get_memory_usage(body.size) : 0;
      overhead_bytes += get_representation_overhead(representation->get_entity_headers().size()) +
                        body.path.size() + (body.reservation.get_size() == 0 ? window_bytes : 0);
      body_bytes += body.reservation.get_size();
      descriptor_count += body.holds_descriptor() ? 1 : 0;
    }
  }
  if (descriptor_count > 0 && entry.descriptor_count == 0) descriptor_holders_.push_back(entry);
  usage_.descriptors += descriptor_count - std::exchange(entry.descriptor_count, descriptor_count);
  set_bytes(entry, overhead_bytes, body_bytes);
}

void Table::set_bytes(Entry& entry, std::uint64_t overhead_bytes, std::uint64_t body_bytes) {
  const std::uint64_t total_bytes = overhead_bytes + body_bytes;
  get_queue(entry.state).bytes += total_bytes - entry.total_bytes;
  usage_.bytes += total_bytes - std::exchange(entry.total_bytes, total_bytes);
  overhead_bytes_ += overhead_bytes - std::exchange(entry.overhead_bytes, overhead_bytes);
}

void Table::retire(Entry& entry) {
  if (entry.state == State::retired) return;
  index_.erase(&entry);
  if (entry.descriptor_count > 0) descriptor_holders_.erase(descriptor_holders_.iterator_to(entry));
  move_to_queue(entry, State::retired);
  unpin(entry, 0);
}

void Table::unpin(Entry& entry, std::uint32_t count) {
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDelete): retire() does not free a pinned entry
  entry.pin_count -= count;
  if (entry.pin_count > 0 || entry.state != State::retired) return;
  total_freed_bytes_ += entry.total_bytes;
  set_bytes(entry, 0, 0);
  get_queue(State::retired).erase(Queue::s_iterator_to(entry));
  --usage_.entries;
  usage_.descriptors -= entry.descriptor_count;
  std::unique_ptr<Entry> owner(&entry);
  if (entry.descriptor_count > 0) closable_.push_back(std::move(owner));
}

void Table::evict_entries(const CacheUsage& limits) {
  const auto count_entries = [&] {
    return get_queue(State::small_queue).size() + get_queue(State::main_queue).size();
  };
  while (count_entries() > limits.entries ||
         (count_entries() > 0 && should_free_bytes(limits.bytes))) {
    evict_one_entry();
  }
  // Retiring a pinned entry would close nothing, and the next request would open its file again.
  for (int skipped_count = 0; usage_.descriptors > limits.descriptors &&
                              !descriptor_holders_.empty() && skipped_count < 64;) {
    if (descriptor_holders_.front().pin_count > 0) {
      descriptor_holders_.splice(descriptor_holders_.end(), descriptor_holders_,
                                 descriptor_holders_.begin());
      ++skipped_count;
    } else {
      evict(descriptor_holders_.front());
    }
  }
}

void Table::evict_passwords(const CacheUsage& limits) {
  for (const auto& [state, max_bytes] : {std::pair(State::accepted_password, limits.bytes / 8),
                                         std::pair(State::rejected_password, limits.bytes / 64)}) {
    for (Queue& queue = get_queue(state);
         queue.bytes > max_bytes || queue.size() > limits.entries;) {
      Entry& oldest = queue.front();
      std::exchange(oldest.use_count, 0) > 0 ? move_to_queue(oldest, state) : evict(oldest);
    }
  }
}

void Table::evict_cold_entries(std::uint64_t max_bytes) {
  const auto evict_if_cold = [&](Entry& entry) {
    if (entry.pin_count > 0) return;
    if (entry.use_count == 0) return evict(entry);
    if (has_large_snapshot(entry)) --entry.use_count;
  };
  Queue& small_queue = get_queue(State::small_queue);
  auto next = small_queue.begin();
  for (std::size_t i = 0;
       i < max_cold_candidates && next != small_queue.end() && usage_.bytes > max_bytes; ++i) {
    evict_if_cold(*next++);
  }
  for (auto holder = descriptor_holders_.begin();
       holder != descriptor_holders_.end() && usage_.bytes > max_bytes;) {
    if (Entry& entry = *holder++; has_large_snapshot(entry)) evict_if_cold(entry);
  }
}

// The space above the threshold is for loads in progress. The memory of retired entries returns
// when their responses end, so the main queue is not evicted for it. Nor are the hottest entries
// evicted when responses pin nearly everything, because that would free almost nothing.
bool Table::should_free_bytes(std::uint64_t limit) {
  const std::uint64_t threshold = limit * files::fill_percent::evict_above / 100;
  const std::uint64_t unretired_bytes = usage_.bytes - get_queue(State::retired).bytes;
  if (usage_.bytes <= threshold || unretired_bytes <= limit - threshold) return false;
  return !get_queue(State::small_queue).empty() || usage_.bytes > limit ||
         unretired_bytes > threshold;
}

void Table::evict(Entry& entry) {
  telemetry::count(eviction_counter_);
  retire(entry);
}

void Table::evict_one_entry() {
  Queue& small_queue = get_queue(State::small_queue);
  Queue& main_queue = get_queue(State::main_queue);
  for (;;) {
    const std::uint64_t small_bytes = small_queue.bytes + get_queue(State::retired).bytes;
    const bool is_from_small_queue =
        !small_queue.empty() &&
        (small_bytes * 9 > main_queue.bytes || small_queue.size() * 9 > main_queue.size());
    Entry& oldest = (is_from_small_queue ? small_queue : main_queue).front();
    if (oldest.use_count == 0) {
      if (is_from_small_queue) get_ghost(oldest) = get_fingerprint(oldest);
      return evict(oldest);
    }
    --oldest.use_count;
    move_to_queue(oldest, State::main_queue);
  }
}

void Table::move_to_queue(Entry& entry, State state) {
  get_queue(entry.state).erase(Queue::s_iterator_to(entry));
  get_queue(entry.state).bytes -= entry.total_bytes;
  entry.state = state;
  get_queue(state).push_back(entry);
  get_queue(state).bytes += entry.total_bytes;
}

// There are about as many ghosts as entries. Growing clears them, which happens only while the
// cache fills.
std::uint32_t& Table::get_ghost(const Entry& entry) {
  if (ghosts_.size() <= usage_.entries) ghosts_.assign(std::bit_ceil(usage_.entries + 1), 0);
  return ghosts_[entry.key.hash & (ghosts_.size() - 1)];
}

}  // namespace prws::cache
