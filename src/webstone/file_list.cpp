#include "prws/webstone/file_list.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>
#include <random>
#include <sstream>

#include "prws/http/target.hpp"
#include "prws/os/descriptor.hpp"
#include "prws/telemetry/error_log.hpp"
#include "prws/util/text.hpp"

namespace prws::webstone {
namespace {

namespace fs = std::filesystem;

std::optional<Page> parse_line(std::string_view line) {
  std::istringstream words{std::string(util::take_until(line, '#'))};
  const std::string_view comment = util::trim_whitespace(line);
  Page page{.path = {}, .size = parse_number<std::uint64_t>(comment)};
  std::string weight = "1";
  std::string extra_word;
  if (!(words >> page.path)) return std::nullopt;
  words >> weight >> extra_word;

  const auto is_visible = [](char byte) { return byte > ' ' && byte < '\x7f'; };
  if (!std::ranges::all_of(page.path + weight + extra_word, is_visible)) {
    throw std::runtime_error(
        "the line contains a non-ASCII byte: percent-encode the URL, and save the list as "
        "UTF-8");
  }
  std::pmr::monotonic_buffer_resource scratch;
  if (!page.path.starts_with('/') ||
      !http::normalize_path(page.path.substr(0, page.path.find('?')), scratch)) {
    throw std::runtime_error(fmt::format(
        "expected a path that begins with / and stays below it, not \"{}\"", page.path));
  }
  page.weight = parse_number<double>(weight).value_or(-1);
  if (!std::isfinite(page.weight) || page.weight < 0) {
    throw std::runtime_error(fmt::format("expected a weight of 0 or more, not \"{}\"", weight));
  }
  if (!extra_word.empty()) {
    throw std::runtime_error(
        fmt::format("expected #SIZE after the weight, not \"{}\"", extra_word));
  }
  if (!page.size && !comment.empty() && comment[0] >= '0' && comment[0] <= '9') {
    throw std::runtime_error(fmt::format("expected the size in bytes, in digits only, not \"{}\"",
                                         telemetry::escape_control_characters(comment)));
  }
  return page;
}

fs::path get_file_path(const Page& page, const fs::path& root) {
  std::pmr::monotonic_buffer_resource scratch;
  const std::string raw = page.path.substr(0, page.path.find('?'));
  const std::string path(http::normalize_path(raw, scratch).value_or("/"));
  return root / (path.substr(1) + (path.ends_with('/') ? "index.html" : ""));
}

// The content is pseudorandom letters, seeded by `size`.
void write_file(const fs::path& file, std::uint64_t size) {
  std::minstd_rand random(size);
  fs::create_directories(file.parent_path());
  std::ofstream out(file, std::ios::binary);
  std::generate_n(std::ostreambuf_iterator(out), size,
                  [&] { return static_cast<char>('a' + random() % 26); });
  os::check_syscall(out.flush() ? 0 : -1, "cannot write " + file.string());
}

}  // namespace

FileList parse_file_list(std::string_view text, std::string_view name) {
  if (constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
      text.starts_with(byte_order_mark)) {
    text.remove_prefix(byte_order_mark.size());
  }
  FileList pages;
  for (int number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
    try {
      if (auto page = parse_line(line)) pages.push_back(*std::move(page));
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(fmt::format("{}:{}: {}", name, number, error.what()));
    }
  }
  if (std::ranges::none_of(pages, [](const Page& page) { return page.weight > 0; })) {
    throw std::runtime_error(fmt::format("{}: no line has a URL with a weight above 0", name));
  }
  return pages;
}

std::string build_standard_file_list(unsigned copies) {
  std::string text;
  for (unsigned copy = 1; copy <= copies; ++copy) {
    text += fmt::format(
        "{0}/file500.html 350 #500\n{0}/file5k.html 500 #5120\n{0}/file50k.html 140 #51200\n"
        "{0}/file500k.html 9 #512000\n{0}/file5m.html 1 #5242880\n",
        copies > 1 ? fmt::format("/{}", copy) : "");
  }
  return text;
}

std::size_t generate_files(const FileList& pages, const fs::path& root) {
  std::map<fs::path, std::uint64_t> missing;
  for (const Page& page : pages) {
    if (!page.size) throw std::runtime_error(page.path + " has no size: end its line with #BYTES");
    const fs::path file = get_file_path(page, root);
    if (!fs::exists(file)) {
      if (missing.emplace(file, *page.size).first->second == page.size) continue;
      throw std::runtime_error(page.path + " is in the list with two sizes");
    }
    if (const std::uint64_t size = fs::file_size(file); size != page.size) {
      throw std::runtime_error(
          fmt::format("{} already has {} bytes, not {}, so nothing was written",
                      telemetry::escape_control_characters(file.string()), size, *page.size));
    }
  }
  for (const auto& [file, size] : missing) write_file(file, size);
  return missing.size();
}

}  // namespace prws::webstone
