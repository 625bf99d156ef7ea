#include "prws/http/media_types.hpp"

#include <unordered_map>

#include "prws/util/text.hpp"

namespace prws::http {
namespace {

struct MediaType {
  std::string_view type;
  std::string_view extensions;
};

// Built in, so that a site is served the same way on every machine.
constexpr auto media_types = std::to_array<MediaType>({
    {"text/html", "html htm"},
    {"text/css", "css"},
    {"text/javascript", "js mjs cjs"},
    {"text/plain", "txt text log asc rst ini conf diff patch md5 sha1 sha256 sha512 srt"},
    {"text/markdown", "md markdown"},
    {"text/csv", "csv"},
    {"text/tab-separated-values", "tsv"},
    {"text/calendar", "ics"},
    {"text/vcard", "vcf"},
    {"text/vtt", "vtt"},
    {"application/json", "json map"},
    {"application/ld+json", "jsonld"},
    {"application/geo+json", "geojson"},
    {"application/manifest+json", "webmanifest"},
    {"application/xml", "xml xsd"},
    {"application/xslt+xml", "xsl xslt"},
    {"application/xhtml+xml", "xhtml"},
    {"application/atom+xml", "atom"},
    {"application/rss+xml", "rss"},
    {"application/dash+xml", "mpd"},
    {"application/yaml", "yaml yml"},
    {"application/toml", "toml"},
    {"application/wasm", "wasm"},
    {"application/pdf", "pdf"},
    {"application/rtf", "rtf"},
    {"application/postscript", "ps eps"},
    {"application/epub+zip", "epub"},
    {"application/zip", "zip whl"},
    {"application/gzip", "gz tgz"},
    {"application/zstd", "zst"},
    {"application/x-bzip2", "bz2"},
    {"application/x-xz", "xz"},
    {"application/x-tar", "tar"},
    {"application/x-7z-compressed", "7z"},
    {"application/x-iso9660-image", "iso"},
    {"application/x-rpm", "rpm"},
    {"application/x-bittorrent", "torrent"},
    {"application/java-archive", "jar"},
    {"application/pgp-signature", "sig"},
    {"application/pkix-cert", "cer"},
    {"application/pkix-crl", "crl"},
    {"application/msword", "doc"},
    {"application/vnd.rar", "rar"},
    {"application/vnd.debian.binary-package", "deb udeb"},
    {"application/vnd.android.package-archive", "apk"},
    {"application/vnd.apple.mpegurl", "m3u8"},
    {"application/vnd.ms-excel", "xls"},
    {"application/vnd.ms-powerpoint", "ppt"},
    {"application/vnd.ms-fontobject", "eot"},
    {"application/vnd.oasis.opendocument.text", "odt"},
    {"application/vnd.oasis.opendocument.spreadsheet", "ods"},
    {"application/vnd.oasis.opendocument.presentation", "odp"},
    {"application/vnd.openxmlformats-officedocument.wordprocessingml.document", "docx"},
    {"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "xlsx"},
    {"application/vnd.openxmlformats-officedocument.presentationml.presentation", "pptx"},
    {"application/vnd.mapbox-vector-tile", "mvt"},
    {"image/png", "png"},
    {"image/apng", "apng"},
    {"image/jpeg", "jpg jpeg jfif"},
    {"image/gif", "gif"},
    {"image/webp", "webp"},
    {"image/avif", "avif"},
    {"image/jxl", "jxl"},
    {"image/heic", "heic"},
    {"image/svg+xml", "svg svgz"},
    {"image/bmp", "bmp"},
    {"image/tiff", "tif tiff"},
    {"image/vnd.microsoft.icon", "ico"},
    {"font/woff", "woff"},
    {"font/woff2", "woff2"},
    {"font/ttf", "ttf"},
    {"font/otf", "otf"},
    {"audio/mpeg", "mp3"},
    {"audio/mp4", "m4a"},
    {"audio/aac", "aac"},
    {"audio/flac", "flac"},
    {"audio/ogg", "ogg oga opus"},
    {"audio/wav", "wav"},
    {"audio/webm", "weba"},
    {"video/mp4", "mp4 m4v"},
    {"video/iso.segment", "m4s"},
    {"video/mp2t", "ts"},
    {"video/mpeg", "mpg mpeg"},
    {"video/webm", "webm"},
    {"video/ogg", "ogv"},
    {"video/quicktime", "mov"},
    {"video/matroska", "mkv"},
    {"video/x-msvideo", "avi"},
    {"model/gltf+json", "gltf"},
    {"model/gltf-binary", "glb"},
});

}  // namespace

std::string get_extension(std::string_view path) {
  const std::size_t mark = path.find_last_of("./");
  return mark != path.npos && path[mark] == '.' ? util::to_lowercase(path.substr(mark + 1)) : "";
}

std::string_view find_media_type(std::string_view extension) {
  static const auto by_extension = [] {
    std::unordered_map<std::string_view, std::string_view> table;
    for (auto [type, extensions] : media_types) {
      while (!extensions.empty()) table.emplace(util::take_until(extensions, ' '), type);
    }
    return table;
  }();
  const auto found = by_extension.find(extension);
  return found != by_extension.end() ? found->second : "application/octet-stream";
}

std::string add_utf8_charset(std::string_view media_type) {
  const bool needs_charset =
      media_type.starts_with("text/") && media_type.find(';') == media_type.npos;
  return std::string(media_type) + (needs_charset ? "; charset=utf-8" : "");
}

bool is_compressible(std::string_view content_type) {
  constexpr auto suffixes = std::to_array<std::string_view>(
      {"json", "xml", "yaml", "toml", "/javascript", "/wasm", "/rtf", "/postscript", ".mpegurl",
       "/ttf", "/otf", "-fontobject", "/bmp", ".icon"});
  const std::string_view type = util::take_until(content_type, ';');
  return type.starts_with("text/") || std::ranges::any_of(suffixes, [&](std::string_view suffix) {
           return type.ends_with(suffix);
         });
}

bool is_event_stream_type(std::string_view content_type) {
  constexpr std::string_view type = "text/event-stream";
  return util::equals_ignore_case(content_type.substr(0, type.size()), type);
}

}  // namespace prws::http
