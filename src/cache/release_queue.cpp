#include "prws/cache/release_queue.hpp"

#include <boost/lockfree/stack.hpp>

namespace prws::cache {

struct ReleaseQueue::Queue : boost::lockfree::stack<Bundle> {
  Queue() : stack(512) {}
};

ReleaseQueue::ReleaseQueue() : queue_(std::make_unique<Queue>()) {}
ReleaseQueue::~ReleaseQueue() = default;

bool ReleaseQueue::pop(Bundle& bundle) { return queue_->pop(bundle); }

void ReleaseQueue::Collector::add(Entry& entry) {
  if (bundle_.size > 0 && bundle_.entries[bundle_.size - 1] == &entry) {
    ++bundle_.counts[bundle_.size - 1];
    return;
  }
  if (bundle_.size == bundle_.entries.size()) flush();
  bundle_.entries[bundle_.size] = &entry;
  bundle_.counts[bundle_.size++] = 1;
}

void ReleaseQueue::Collector::flush() {
  if (bundle_.size > 0) releases_.queue_->push(bundle_);
  bundle_.size = 0;
}

}  // namespace prws::cache
