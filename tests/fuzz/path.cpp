// From a URL's path to a file, in a root that has symlinks into and out of it.

#include "../support.hpp"
#include "fuzz.hpp"
#include "prws/files/file_loader.hpp"
#include "prws/http/target.hpp"

namespace prws::test {
namespace {

struct SymlinkSite {
  SymlinkSite() {
    telemetry::set_error_log(nullptr, telemetry::Level::error);
    memory.budget->set_limit(64 << 20);
    memory.workspace.set_limit(64 << 20);
    for (const char* name :
         {"root/index.html", "root/a/b.html", "root/.well-known/c", "mounted/d"}) {
      directory.write_file(name, "public");
    }
    for (const char* name :
         {"x", "x.html", "rootless/x", "root/.x", "root/a/.git/x", "root/.well-known/.x"}) {
      directory.write_file(name, "secret");
    }
    const std::initializer_list<std::pair<std::string, std::string>> links{
        {"up", ".."},
        {"in", "a"},
        {"a/top", directory.path / "root"},
        {"near", "../rootless"},
        {"out", "../x"},
        {"loop", "loop"},
        {"round", "../root/a"},
        {"a/index.html", "../../x"},
        {"index.html.gz", "../x"}};
    for (const auto& [name, target] : links) {
      std::filesystem::create_symlink(target, directory.path / "root" / name);
    }
  }

  TemporaryDirectory directory;
  config::Settings settings = build_settings(
      directory.path / "root", {{"list", "true"}, {"mounts.\"/m\"", directory.path / "mounted"}});
  files::FileWatcher watcher;
  files::CacheMemory memory;
  files::SecretFiles secret_files{watcher};
};

}  // namespace

void fuzz(std::string_view input) {
  thread_local SymlinkSite site;
  std::pmr::monotonic_buffer_resource scratch;
  const auto path = input.starts_with('/') ? http::normalize_path(input, scratch) : std::nullopt;
  if (!path) return;
  const std::string encoded = http::encode_path(*path);
  require(http::normalize_path(encoded, scratch) == path, "a path has one spelling");

  const routing::Router& sites = *site.settings.sites;
  const files::Resource resource =
      files::load_resource(sites, {files::CacheKey::Kind::page, sites.get_sites()[0]->id, *path},
                           {site.watcher, site.memory, site.secret_files});
  require(!resource.is_transient, "no path causes a server error");
  require(!resource.location.starts_with("//"), "no redirect leaves the site");
  for (const auto& representation : resource.representations) {
    require(!representation || representation->body->bytes != "secret",
            "nothing hidden or outside the root is served");
  }
}

}  // namespace prws::test
