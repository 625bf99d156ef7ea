#pragma once

#include <deque>
#include <string>

#include "prws/files/body.hpp"

namespace prws::files {

// Builds a listing, directories first and then by name, within the cache budget.
class DirectoryListing {
 public:
  enum class Format : std::uint8_t { html, json };

  struct Item {
    std::string name;
    bool is_directory = false;
    std::uint64_t size = 0;
    std::time_t modified = 0;
  };

  DirectoryListing(Format format, std::string_view url_path, CacheMemory& memory);

  // Once an item cannot be reserved, items are only measured.
  void add_item(Item item);

  // Null if the items or the text could not be reserved.
  std::shared_ptr<const Body> render();

  // The memory that the items and the text need together.
  std::uint64_t get_required_bytes() const { return item_bytes_ + text_size_; }

 private:
  std::string format_item(const Item& item, bool is_first) const;

  const Format format_;
  CacheMemory& memory_;
  const std::string header_;
  const std::string_view footer_;
  util::MemoryReservation item_reservation_;
  std::deque<Item> items_;
  std::uint64_t item_bytes_ = 0;
  std::uint64_t text_size_ = header_.size() + footer_.size();
  bool is_out_of_memory_ = false;
};

}  // namespace prws::files
