#include "prws/files/directory_listing.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "prws/http/target.hpp"
#include "prws/telemetry/error_log.hpp"

namespace prws::files {
namespace {

using Item = DirectoryListing::Item;

constexpr std::string_view page_start = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<style>
:root { color-scheme: light dark; font: 16px/1.4 system-ui, sans-serif }
body { max-width: 56rem; margin: 0 auto; padding: 1rem }
h1 { font-size: 1.25rem; overflow-wrap: anywhere }
table { width: 100%; border-collapse: collapse; table-layout: fixed }
th, td { padding: .55rem .4rem; text-align: right; border-bottom: 1px solid #8883 }
th:first-child, td:first-child { text-align: left; overflow-wrap: anywhere; unicode-bidi: isolate }
th:nth-child(2) { width: 4.6rem }
th:nth-child(3) { width: min(9rem, 24vw) }
td + td { font-size: .85rem; font-variant-numeric: tabular-nums; opacity: .75 }
td a { display: block; text-decoration: none }
tbody tr:hover { background: #8882 }
button { all: unset; cursor: pointer }
button:focus-visible { outline: auto }
[aria-sort=ascending] button::after { content: " \2191" }
[aria-sort=descending] button::after { content: " \2193" }
</style>
)";

constexpr std::string_view table_start = R"(<table>
<thead><tr><th aria-sort="ascending"><button>Name</button><th><button>Size</button><th><button>Modified</button>
<tbody>
)";

constexpr std::string_view page_end = R"(</table>
<script>
const body = document.querySelector("tbody"), byName = [...body.rows];
const heads = [...document.querySelectorAll("th")];
const keys = [row => 0, row => +row.dataset.size, row => row.cells[2].textContent];
heads.forEach((head, column) => head.onclick = () => {
  const descending = head.ariaSort == "ascending", key = keys[column];
  const keyed = byName.map(row => [key(row), row]).sort(([a], [b]) => (a > b) - (a < b));
  if (descending) keyed.reverse();
  heads.forEach(other => other.ariaSort = null);
  head.ariaSort = descending ? "descending" : "ascending";
  body.replaceChildren();
  keyed.forEach(([, row]) => body.append(row));
});
</script>
)";

std::string escape_html(std::string_view text) {
  std::string result;
  for (const char c : telemetry::escape_control_characters(text)) {
    if (std::string_view("<>&\"'").find(c) == std::string_view::npos) {
      result += c;
    } else {
      result += fmt::format("&#{};", static_cast<int>(c));
    }
  }
  return result;
}

std::string format_href(const Item& item) {
  return http::encode_path(item.name) + (item.is_directory ? "/" : "");
}

std::string format_size(const Item& item) {
  if (item.is_directory) return "";
  if (item.size < 1024) return fmt::format("{} B", item.size);
  double size = static_cast<double>(item.size) / 1024;
  std::string_view units = "KMGTPE";
  while (size >= 1024) {
    size /= 1024;
    units.remove_prefix(1);
  }
  return fmt::format("{:.{}f} {}iB", size, size < 10 ? 1 : 0, units.front());
}

std::string format_page_header(std::string_view url_path) {
  return fmt::format("{0}<title>Index of {1}</title>\n<h1>Index of {1}</h1>\n{2}{3}", page_start,
                     escape_html(url_path),
                     url_path != "/" ? "<p><a href=\"../\">Parent directory</a>\n" : "",
                     table_start);
}

}  // namespace

DirectoryListing::DirectoryListing(Format format, std::string_view url_path, CacheMemory& memory)
    : format_(format),
      memory_(memory),
      header_(format == Format::html ? format_page_header(url_path) : "["),
      footer_(format == Format::html ? page_end : "\n]\n") {}

void DirectoryListing::add_item(Item item) {
  constexpr std::size_t allocator_overhead = 32;
  text_size_ += format_item(item, item_bytes_ == 0).size();
  item_bytes_ += sizeof item + item.name.size() + allocator_overhead;
  if (is_out_of_memory_) return;
  const unsigned max_percent =
      item_bytes_ <= small_body_limit ? fill_percent::small_body : fill_percent::body;
  if (item_reservation_.try_resize(*memory_.budget, item_bytes_, max_percent)) {
    items_.push_back(std::move(item));
    return;
  }
  is_out_of_memory_ = true;
  items_ = {};
  item_reservation_.release();
}

std::shared_ptr<const Body> DirectoryListing::render() {
  const std::shared_ptr<Body> body =
      is_out_of_memory_ ? nullptr : Body::allocate(text_size_, memory_);
  if (!body) return nullptr;
  std::ranges::sort(items_, [](const Item& a, const Item& b) {
    if (a.is_directory != b.is_directory) return a.is_directory;
    return ::strverscmp(a.name.c_str(), b.name.c_str()) < 0;
  });
  char* next = std::ranges::copy(header_, body->get_buffer().data()).out;
  for (const Item& item : items_) {
    next = std::ranges::copy(format_item(item, &item == &items_.front()), next).out;
  }
  std::ranges::copy(footer_, next);
  body->hash = hash_content(body->bytes);
  return body;
}

std::string DirectoryListing::format_item(const Item& item, bool is_first) const {
  if (format_ == Format::html) {
    return fmt::format(
        "<tr data-size=\"{}\"><td><a href=\"{}\">{}{}</a><td>{}<td>{:%Y-%m-%d %H:%M}\n", item.size,
        format_href(item), escape_html(item.name), item.is_directory ? "/" : "", format_size(item),
        fmt::gmtime(item.modified));
  }
  const nlohmann::ordered_json object{
      {"name", item.name},
      {"url", format_href(item)},
      {"type", item.is_directory ? "directory" : "file"},
      {"size", item.size},
      {"modified", fmt::format("{:%Y-%m-%dT%H:%M:%S}Z", fmt::gmtime(item.modified))}};
  return (is_first ? "\n" : ",\n") +
         object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace prws::files
