#include "prws/files/php_scripts.hpp"

#include "prws/util/text.hpp"

namespace prws::files {
namespace {

constexpr auto source_extensions =
    std::to_array<std::string_view>({".php", ".phps", ".pht", ".phtm", ".phtml", ".phar", ".inc"});

// The backup of wp-config.php is often wp-config.bak.
constexpr auto backup_suffixes = std::to_array<std::string_view>(
    {"~", ".bak", ".backup", ".old", ".orig", ".save", ".swp", ".swo"});

}  // namespace

// An extension counts wherever no letter follows it, as in x.php7, x.php.gz, x.php_old and #x.php#.
bool may_be_php_source(std::string_view file_name) {
  const std::string name = util::to_lowercase(file_name);
  for (std::size_t dot = name.find('.'); dot != name.npos; dot = name.find('.', dot + 1)) {
    const std::size_t end = name.find_first_not_of("abcdefghijklmnopqrstuvwxyz", dot + 1);
    if (std::ranges::count(source_extensions, name.substr(dot, end - dot)) > 0) return true;
  }
  return std::ranges::any_of(backup_suffixes,
                             [&](std::string_view suffix) { return name.ends_with(suffix); });
}

std::optional<ScriptMatch> find_php_script(const routing::VirtualHost& site, AllowedRoots& roots,
                                           const routing::UpstreamOptions& options,
                                           const std::string& url_path) {
  const bool tries_index = url_path.ends_with('/') && options.allows_script(url_path + "index.php");
  const std::string path = tries_index ? url_path + "index.php" : url_path;
  if (path.find(".php") == path.npos) return std::nullopt;

  const auto [prefix, root] = site.find_mount(path);
  ResolvedPath current = roots.resolve_root(root);
  for (std::size_t start = prefix.size() + 1; start < path.size() && current.is_directory();) {
    const std::size_t end = std::min(path.find('/', start), path.size());
    const std::string_view segment = std::string_view(path).substr(start, end - start);
    current = roots.resolve_segment(current, segment);
    if (segment.ends_with(".php") && current.is_file())
      return ScriptMatch{path.substr(0, end), current};
    start = end + 1;
  }
  return std::nullopt;
}

}  // namespace prws::files
