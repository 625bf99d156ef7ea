#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <vector>

namespace prws::os {

// Records that are indexed by descriptor, so the kernel allocates the indexes. Pages of records are
// created on first use and never freed, so a reference stays valid on any thread.
template <class Record>
class DescriptorTable {
 public:
  explicit DescriptorTable(unsigned descriptors) : pages_(descriptors / page_size + 1) {}
  DescriptorTable(const DescriptorTable&) = delete;
  DescriptorTable& operator=(const DescriptorTable&) = delete;
  ~DescriptorTable() {
    for (const auto& page : pages_) delete page.load();
  }

  // False only if another process has raised this one's descriptor limit.
  bool can_store(int fd) const { return static_cast<std::size_t>(fd) / page_size < pages_.size(); }

  Record& operator[](int fd) {
    const auto index = static_cast<std::size_t>(fd);
    std::atomic<Page*>& slot = pages_[index / page_size];
    Page* page = slot;
    if (page == nullptr) [[unlikely]] {
      auto new_page = std::make_unique<Page>();
      if (slot.compare_exchange_strong(page, new_page.get())) page = new_page.release();
    }
    return (*page)[index % page_size];
  }

  // Visits every record, including those of closed descriptors.
  void for_each(auto visit) {
    for (const auto& slot : pages_) {
      if (Page* page = slot) {
        for (Record& record : *page) visit(record);
      }
    }
  }

 private:
  static constexpr std::size_t page_size = 256;
  using Page = std::array<Record, page_size>;

  std::vector<std::atomic<Page*>> pages_;
};

}  // namespace prws::os
