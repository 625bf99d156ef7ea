#pragma once

#include <array>
#include <memory>

#include "prws/cache/entry.hpp"

namespace prws::cache {

// Released pins, which the resource manager processes when it next runs. So a response that ends
// neither wakes it nor writes to an entry. Any thread may push.
class ReleaseQueue {
 public:
  struct Bundle {
    std::size_t size = 0;
    std::array<Entry*, 14> entries;
    std::array<std::uint32_t, 14> counts;
  };

  // Collects one thread's pins, and pushes them when it is full or destroyed.
  class Collector {
   public:
    explicit Collector(ReleaseQueue& releases) : releases_(releases) {}
    Collector(const Collector&) = delete;
    Collector& operator=(const Collector&) = delete;
    ~Collector() { flush(); }

    void release(Pin& pin) {
      if (pin.entry != nullptr) add(*std::exchange(pin, {}).entry);
    }

   private:
    void add(Entry& entry);
    void flush();

    ReleaseQueue& releases_;
    Bundle bundle_;
  };

  ReleaseQueue();
  ~ReleaseQueue();

  bool pop(Bundle& bundle);

 private:
  struct Queue;
  std::unique_ptr<Queue> queue_;
};

}  // namespace prws::cache
