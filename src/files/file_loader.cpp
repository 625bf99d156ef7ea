#include "prws/files/file_loader.hpp"

#include <fmt/format.h>

#include <cerrno>

#include "prws/files/allowed_roots.hpp"
#include "prws/files/directory_listing.hpp"
#include "prws/files/php_scripts.hpp"
#include "prws/files/representation_loader.hpp"
#include "prws/http/target.hpp"
#include "prws/telemetry/error_log.hpp"
#include "prws/util/text.hpp"

namespace prws::files {
namespace {

using http::Status;

Status errno_to_status(int error) {
  if (is_not_found(error) || error == ELOOP || error == EXDEV) return Status::not_found;
  if (error == EACCES || error == EPERM) return Status::forbidden;
  return is_transient(error) ? Status::unavailable : Status::internal_error;
}

std::string describe_error(const ResolvedPath& target) {
  if (target.error == EXDEV) {
    return fmt::format("symlink target {} is outside the root and not in symlink_targets",
                       target.get_path());
  }
  if (target.error == EACCES && !target.info.is_regular()) {
    return fmt::format("no permission to enter or read the directory {}", target.directory->path);
  }
  if (target.error == EAGAIN) return target.get_path() + " is still being written";
  return fmt::format("{}: {}", target.get_path(), os::describe_errno(target.error));
}

// A segment that begins with a dot, other than /.well-known/, unless `dot_files` allows it.
bool is_hidden(const routing::VirtualHost& site, const std::string& url_path) {
  return url_path.find("/.", url_path.starts_with("/.well-known/") ? 1 : 0) != std::string::npos &&
         !site.find_policy(url_path)->dot_files;
}

// Maps a URL path to a file, a listing, a redirect or an error.
class ResourceLoader {
 public:
  ResourceLoader(const routing::VirtualHost& site, const CacheKey& key, const LoadContext& context)
      : site_(site), key_(key), context_(context), url_path_(key.text) {
    if (!site.get_access_rules().empty()) resolver_.require_exact_names();
  }

  Resource load() {
    result_.policy = site_.find_policy(url_path_);
    result_.access_policies = roots_.find_access_policies({url_path_}, nullptr);
    if (const auto redirect = site_.find_redirect(url_path_)) {
      result_.status = redirect->status;
      result_.location = redirect->location;
      result_.reason = "the path matches an entry of redirects";
    } else if (result_.policy->fixed_response) {
      set_fixed_response();
    } else if (is_hidden(site_, url_path_)) {
      set_error(Status::not_found, "a path segment begins with a dot, and dot_files is false");
    } else {
      result_.policy->upstream.is_php() ? resolve_php_path() : resolve_url_path();
      if (result_.policy->fixed_response) set_fixed_response();  // by a rule for the file's own URL
    }
    if (const int error = resolver_.get_transient_error(); error != 0 && !result_.is_transient) {
      set_error(Status::unavailable, os::describe_errno(error));
      log_error();
    }
    result_.requires_https = result_.policy->requires_https(url_path_);
    result_.is_in_maintenance = result_.policy->maintenance.is_enabled;
    return std::move(result_);
  }

 private:
  void set_fixed_response() {
    set_error(Status::not_found, "");
    result_.is_fixed = true;
  }

  void resolve_php_path() {
    const std::shared_ptr<const routing::Policy> policy = result_.policy;
    if (const auto script = find_script(url_path_)) {
      // A front controller takes /index.php/admin for /admin.
      std::vector<std::string> url_paths{url_path_, script->url_path};
      result_.policy = site_.find_policy(url_paths);
      if (url_path_.size() > script->url_path.size())
        url_paths.push_back(url_path_.substr(script->url_path.size()));
      result_.access_policies = roots_.find_access_policies(url_paths, &script->file);
      return set_script(*script);
    }
    resolve_url_path();
    if (!result_.is_absent || policy->upstream.php_fallback.empty()) return;
    result_.policy = policy;
    if (const auto fallback = find_script(policy->upstream.php_fallback)) set_script(*fallback);
  }

  std::optional<ScriptMatch> find_script(const std::string& url_path) {
    const routing::UpstreamOptions& options = result_.policy->upstream;
    return options.is_php() ? find_php_script(site_, roots_, options, url_path) : std::nullopt;
  }

  void set_script(const ScriptMatch& script) {
    const routing::UpstreamOptions& options = result_.policy->upstream;
    if (!options.is_php() || !options.allows_script(script.url_path)) {
      set_error(Status::not_found,
                script.url_path + " may not run, because php.scripts does not list it");
      return log_error();
    }
    set_error(Status::not_found, "");
    std::string root = roots_.resolve_root(site_.root).get_path();
    root.pop_back();
    result_.script = std::make_shared<const PhpScript>(
        PhpScript{script.url_path, script.file.get_path(), std::move(root)});
  }

  bool is_php_source(std::string_view url_name, const ResolvedPath& file) const {
    return site_.has_php() && (may_be_php_source(url_name) || may_be_php_source(file.name));
  }

  void resolve_url_path() {
    std::tie(mount_prefix_, root_path_) = site_.find_mount(url_path_);
    if (root_path_.empty()) return set_error(Status::not_found, "the site has no root");
    ResolvedPath directory = roots_.resolve_root(root_path_);
    if (directory.error != 0) {
      set_error(Status::unavailable, "cannot open the root: " + describe_error(directory));
      return log_error();
    }
    if (url_path_ == mount_prefix_) return redirect_to_directory();

    std::string_view rest = std::string_view(url_path_).substr(mount_prefix_.size() + 1);
    while (rest.find('/') != std::string_view::npos && directory.is_directory()) {
      directory = roots_.resolve_segment(directory, util::take_until(rest, '/'));
    }
    if (directory.error == 0 && !directory.is_directory()) directory.error = ENOTDIR;
    if (directory.error != 0) return set_lookup_error(directory);
    rest.empty() ? load_directory(directory) : load_last_segment(directory, std::string(rest));
  }

  void load_directory(const ResolvedPath& directory) {
    if (const auto index = find_index_file(directory)) {
      return load_file(directory, index->second, url_path_ + index->first);
    }
    result_.access_policies = roots_.find_access_policies({url_path_}, &directory);
    result_.policy->list ? load_listing(directory) : set_missing_index(directory);
  }

  void set_missing_index(const ResolvedPath& directory) {
    set_error(Status::not_found,
              fmt::format("{} has no index file, and list is false", directory.get_path()));
    result_.is_absent = true;
  }

  std::optional<std::pair<std::string, ResolvedPath>> find_index_file(
      const ResolvedPath& directory) {
    for (const std::string& name : result_.policy->index) {
      ResolvedPath file = roots_.resolve_segment(directory, name);
      if (!is_not_found(file.error) && !file.is_directory())
        return std::pair(name, std::move(file));
    }
    return std::nullopt;
  }

  void load_last_segment(const ResolvedPath& directory, const std::string& name) {
    const ResolvedPath target = roots_.resolve_segment(directory, name);
    // Site generators write both blog.html and a directory blog/ without an index file.
    if (result_.policy->clean_urls && (target.error == ENOENT || target.is_directory())) {
      const ResolvedPath page = roots_.resolve_segment(directory, name + ".html");
      if (!is_not_found(page.error) && !page.is_directory() &&
          !(target.is_directory() && find_index_file(target))) {
        return load_file(directory, page, url_path_ + ".html");
      }
    }
    if (!target.is_directory()) return load_file(directory, target, url_path_);
    // An application may have a route with the name of a directory of assets.
    if (result_.policy->upstream.is_enabled() && !result_.policy->list &&
        !find_index_file(target) && !find_script(url_path_ + "/")) {
      return set_missing_index(target);
    }
    redirect_to_directory();
  }

  // The last segment of `file_url_path`, looked up in `directory`, resolved to `file`.
  void load_file(const ResolvedPath& directory, ResolvedPath file,
                 const std::string& file_url_path) {
    const std::vector<std::string> url_paths{url_path_, file_url_path};
    if (file_url_path != url_path_) result_.policy = site_.find_policy(url_paths);
    result_.access_policies = roots_.find_access_policies(url_paths, &file);
    if (file.error != 0) return set_lookup_error(file);
    if (!file.is_file()) {
      return set_error(Status::forbidden, file.get_path() + " is not a regular file");
    }

    if (is_php_source(file_url_path.substr(file_url_path.rfind('/')), file))
      return set_error(Status::not_found,
                       file.get_path() + " may be PHP source, which is never sent");
    RepresentationLoader loader(context_, resolver_, roots_, result_);
    file.error = loader.load_representations(directory, file, file_url_path);
    if (file.error == RepresentationLoader::secret_file_error) {
      set_error(Status::not_found,
                file.get_path() + " is a private key, password file or config file of the server");
      return log_error();
    }
    if (file.error != 0) return set_lookup_error(file);
    result_.file = root_path_ + file_url_path.substr(mount_prefix_.size());
  }

  void load_listing(ResolvedPath directory) {
    using Format = DirectoryListing::Format;
    const bool is_json = key_.kind == CacheKey::Kind::json_listing;
    DirectoryListing listing(is_json ? Format::json : Format::html, url_path_, context_.memory);
    resolver_.depend_on_all_names(directory.directory);
    int item_error = 0;
    const bool is_scanned =
        os::scan_directory(directory.directory->fd.get(), [&](std::string_view name) {
          item_error = add_listing_item(listing, directory, std::string(name));
          resolver_.enter_device(directory);
          return item_error == 0;
        });
    directory.error = is_scanned ? item_error : errno;
    if (directory.error != 0) return set_lookup_error(directory);

    const std::shared_ptr<const Body> body = listing.render();
    if (!body) {
      result_.required_bytes = listing.get_required_bytes();
      return set_error(Status::unavailable,
                       fmt::format("the listing of {} needs {} bytes (cache.max_bytes = {})",
                                   directory.get_path(), result_.required_bytes,
                                   context_.memory.budget->get_limit()));
    }
    result_.is_compressible = result_.policy->compress && body->size >= http::min_compressed_size;
    result_.representations[0] = std::make_shared<Representation>(
        body, http::Coding::identity,
        Representation::Metadata{is_json ? "application/json" : "text/html; charset=utf-8",
                                 "Accept, Accept-Encoding", std::nullopt});
  }

  // Adds `name` if the reader of the listing could fetch it. Returns a transient errno, or 0.
  int add_listing_item(DirectoryListing& listing, const ResolvedPath& directory, std::string name) {
    if (is_hidden(site_, url_path_ + name) ||
        (site_.has_restrictions() && site_.find_policy(url_path_ + name)->has_fixed_error()))
      return 0;
    const auto info = directory.directory->stat_file(name);
    if (!info) return is_transient(errno) ? errno : 0;
    const ResolvedPath target = info->is_symlink() ? roots_.resolve_segment(directory, name)
                                                   : ResolvedPath{directory.directory, name, *info};
    const bool is_directory = target.is_directory() || target.info.is_directory();
    if (!is_directory && (!target.is_file() || is_php_source(name, target) ||
                          is_secret(target, target.info, context_, roots_))) {
      return 0;
    }
    if (includes_access_rules(result_.access_policies,
                              roots_.find_access_policies({url_path_ + name}, &target))) {
      listing.add_item({std::move(name), is_directory, is_directory ? 0 : target.info.size,
                        (is_directory ? *info : target.info).get_modified_seconds()});
    }
    return 0;
  }

  void redirect_to_directory() {
    result_.status = Status::moved_permanently;
    result_.location = http::encode_path(url_path_) + "/";
  }

  void set_lookup_error(const ResolvedPath& target) {
    set_error(errno_to_status(target.error), describe_error(target));
    result_.is_absent = is_not_found(target.error);
    if (!result_.is_absent) log_error();
  }

  void set_error(Status status, std::string reason) {
    result_.status = status;
    result_.is_transient = status >= Status::internal_error;
    result_.is_absent = result_.is_compressible = false;
    result_.representations = {};
    result_.script = nullptr;
    result_.location.clear();
    result_.file.clear();
    result_.reason = std::move(reason);
  }

  void log_error() const {
    static telemetry::LogRateLimiter log_limiter;
    telemetry::log_rate_limited(log_limiter, "{} for {}: {}", http::to_code(result_.status),
                                url_path_, result_.reason);
  }

  const routing::VirtualHost& site_;
  const CacheKey& key_;
  const LoadContext& context_;
  const std::string url_path_;
  std::string mount_prefix_;
  std::string root_path_;
  Resource result_;
  PathResolver resolver_{context_.watcher, result_.dependencies, context_.enter_device,
                         context_.directory_cache};
  AllowedRoots roots_{site_, resolver_};
};

}  // namespace

Resource load_resource(const routing::Router& router, const CacheKey& key,
                       const LoadContext& context) {
  const routing::VirtualHost* site = router.find_by_id(key.scope);
  if (site == nullptr)
    return make_transient_error(Status::unavailable, "a reload removed the site");
  return ResourceLoader(*site, key, context).load();
}

}  // namespace prws::files
