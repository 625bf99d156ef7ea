#include "prws/files/content_type.hpp"

#include <boost/locale/utf.hpp>

#include "prws/http/codings.hpp"
#include "prws/http/media_types.hpp"

namespace prws::files {
namespace {

constexpr std::uint64_t large_text_sample_size = 256 << 10;

bool starts_with_gzip_magic(const Body& body) {
  std::array<char, 2> buffer{};
  return body.read_chunk(0, buffer) == "\x1f\x8b";
}

// Unity's web builds request NAME.wasm.gz, NAME.framework.js.br and the like, and expect the
// browser to decode them. Beside its original, such a file is a precompressed file, and data sets
// use .data.gz for ordinary downloads.
bool is_encoded_by_convention(std::string_view url_path, const std::string& inner_name,
                              const std::string& suffix,
                              const std::function<bool(const std::string&)>& has_file) {
  if (inner_name.ends_with(".data")) {
    const std::string stem = inner_name.substr(0, inner_name.rfind('.'));
    const bool is_unity_build = url_path.find("/Build/") != std::string_view::npos ||
                                has_file(stem + ".loader.js") || has_file(stem + ".wasm" + suffix);
    return is_unity_build && !has_file(inner_name);
  }
  return (inner_name.ends_with(".js") || inner_name.ends_with(".wasm") ||
          inner_name.ends_with(".symbols.json")) &&
         !has_file(inner_name);
}

// Returns the coding that `name` is stored in, or empty, and removes the coding's suffix from it.
std::string find_stored_encoding(const routing::Policy& policy, std::string_view url_path,
                                 std::string& name, const Body& body,
                                 const std::function<bool(const std::string&)>& has_file) {
  if (name.ends_with(".tar.gz") || name.ends_with(".tgz")) return "";
  for (const http::CodingNames& coding : std::span(http::codings).subspan(1)) {
    if (!name.ends_with(coding.suffix)) continue;
    std::string inner_name = name.substr(0, name.size() - coding.suffix.size());
    const bool is_encoded =
        policy.content_encoding.empty()
            ? coding.coding != http::Coding::zstd &&
                  is_encoded_by_convention(url_path, inner_name, std::string(coding.suffix),
                                           has_file) &&
                  (coding.coding != http::Coding::gzip || starts_with_gzip_magic(body))
            : policy.content_encoding == coding.token;
    if (!is_encoded) break;
    name = std::move(inner_name);
    return std::string(coding.token);
  }
  const bool is_svgz = policy.content_encoding.empty() && http::get_extension(name) == "svgz";
  return is_svgz && starts_with_gzip_magic(body) ? "gzip" : policy.content_encoding;
}

}  // namespace

ContentLabel select_content_label(const routing::Policy& policy, std::string_view url_path,
                                  const Body& body,
                                  const std::function<bool(const std::string&)>& has_file) {
  std::string name(url_path.substr(url_path.rfind('/') + 1));
  ContentLabel label;
  label.content_encoding = find_stored_encoding(policy, url_path, name, body, has_file);
  const std::string extension = http::get_extension(name);
  if (!policy.content_type.empty()) {
    label.content_type = policy.content_type;
  } else if (const auto found = policy.types.find(extension); found != policy.types.end()) {
    label.content_type = found->second;
  } else if (url_path == "/.well-known/apple-app-site-association" ||
             url_path == "/apple-app-site-association") {
    label.content_type = "application/json";
  } else {
    label.content_type = http::find_media_type(extension);
    label.needs_charset = label.content_type.starts_with("text/") && label.content_encoding.empty();
  }
  return label;
}

bool is_utf8(const Body& body) {
  namespace utf = boost::locale::utf;
  const std::uint64_t sample_size =
      body.size <= max_hashed_file_size ? body.size : large_text_sample_size;
  ChunkBuffer buffer;
  for (std::uint64_t offset = 0; offset < sample_size;) {
    const auto chunk = body.read_chunk(offset, buffer);
    if (!chunk) return false;
    const char* const end = chunk->data() + chunk->size();
    const char* valid_end = chunk->data();
    for (const char* next = valid_end; next != end; valid_end = next) {
      const utf::code_point code_point = utf::utf_traits<char>::decode(next, end);
      if (code_point == utf::illegal) return false;
      if (code_point == utf::incomplete) break;  // the next chunk starts with it
    }
    // A log may end in the middle of a character.
    if (valid_end == chunk->data()) return body.is_growing;
    offset += static_cast<std::uint64_t>(valid_end - chunk->data());
  }
  return true;
}

}  // namespace prws::files
