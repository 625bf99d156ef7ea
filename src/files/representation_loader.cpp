#include "prws/files/representation_loader.hpp"

#include "prws/files/content_type.hpp"
#include "prws/files/precompressed.hpp"
#include "prws/files/snapshot.hpp"
#include "prws/http/media_types.hpp"

namespace prws::files {
namespace {

using http::Coding;

// Some tools copy the mtime of the original without its fraction of a second.
bool is_up_to_date(const os::FileInfo& precompressed, const os::FileInfo& original) {
  return precompressed.modified >= original.modified ||
         (precompressed.modified == std::chrono::floor<std::chrono::seconds>(original.modified) &&
          precompressed.changed >= original.modified);
}

}  // namespace

bool is_secret(const ResolvedPath& file, const os::FileInfo& info, const LoadContext& context,
               AllowedRoots& roots) {
  if (context.secret_files.is_empty()) return false;
  if (context.secret_files.contains(file.get_path(), info)) return true;
  const auto original = roots.find_original(file);
  return original && original->is_file() &&
         context.secret_files.contains(original->get_path(), original->info);
}

int RepresentationLoader::load_representations(const ResolvedPath& directory,
                                               const ResolvedPath& file,
                                               const std::string& url_path) {
  std::array<std::shared_ptr<const Body>, http::codings.size()> bodies;
  bodies[0] = read_file(file, Coding::identity);
  if (!bodies[0]) return errno == ELOOP ? EAGAIN : errno;  // ELOOP: it has become a symlink
  const Body& body = *bodies[0];
  resource_.dependencies.slots.push_back(SecretFiles::get_slot(body.version));
  if (is_secret(file, body.version, context_, roots_)) return secret_file_error;
  resource_.dependencies.is_unwatched |= body.version.links > 1;

  ContentLabel label = select_content_label(
      *resource_.policy, url_path, body,
      [&](const std::string& name) { return roots_.resolve_segment(directory, name).is_file(); });
  if (label.needs_charset && has_utf8_content(body)) {
    label.content_type = http::add_utf8_charset(label.content_type);
  }
  const bool is_encoded = !label.content_encoding.empty();
  const bool has_compressible_type = !is_encoded && http::is_compressible(label.content_type);
  resource_.is_compressible = resource_.policy->compress && has_compressible_type &&
                              body.size >= http::min_compressed_size &&
                              body.size <= max_hashed_file_size;

  bool varies = resource_.is_compressible;
  // On a network mount, each name that does not exist costs a round trip.
  if (has_compressible_type || (!is_encoded && directory.directory->is_local())) {
    const std::string name = url_path.substr(url_path.rfind('/') + 1);
    for (const http::CodingNames& coding : std::span(http::codings).subspan(1)) {
      auto& encoded = bodies[http::to_index(coding.coding)];
      encoded =
          read_precompressed(roots_.resolve_segment(directory, name + std::string(coding.suffix)),
                             coding.coding, body);
      varies |= encoded != nullptr;
    }
  }

  const Representation::Metadata metadata{
      std::move(label.content_type), varies ? "Accept-Encoding" : "",
      std::min(body.version.get_modified_seconds(), os::get_calendar_time()),
      resource_.policy->etag_ctime, std::move(label.content_encoding)};
  for (const http::CodingNames& coding : http::codings) {
    if (const auto& encoded = bodies[http::to_index(coding.coding)]) {
      resource_.representations[http::to_index(coding.coding)] =
          std::make_shared<Representation>(encoded, coding.coding, metadata);
    }
  }
  return 0;
}

std::shared_ptr<const Body> RepresentationLoader::read_file(const ResolvedPath& file,
                                                            Coding coding) {
  resolver_.enter_device(file);
  // Opening checks the permissions, and makes NFS revalidate the attributes.
  os::Descriptor fd = os::open_file_at(file.directory->fd.get(), file.name);
  if (!fd) return nullptr;
  if (coding == Coding::identity && context_.should_watch_file &&
      !resource_.dependencies.is_unwatched) {
    const auto watch = context_.watcher.add_watch(fd.get(), os::Inotify::Scope::attributes);
    resource_.dependencies.add(watch, "");
    resource_.has_file_watch = watch != nullptr;
  }
  ReadOptions options{nullptr, context_.has_previous_expired, context_.may_keep_open};
  if (context_.previous != nullptr) {
    const auto& previous = context_.previous->representations[http::to_index(coding)];
    if (previous) options.previous = previous->body;
  }
  return read_body(std::move(fd), file, context_.watcher, context_.memory, options);
}

// Null unless `file` decodes to `original`, and every client that may read that may read it too.
std::shared_ptr<const Body> RepresentationLoader::read_precompressed(const ResolvedPath& file,
                                                                     Coding coding,
                                                                     const Body& original) {
  if (!file.is_file() || file.info.size == 0 || !is_up_to_date(file.info, original.version) ||
      !includes_access_rules(resource_.access_policies, roots_.find_access_policies({}, &file))) {
    return nullptr;
  }
  std::shared_ptr<const Body> body = read_file(file, coding);
  if (!body && errno == EACCES) return nullptr;
  if (body && was_loaded_before(coding, *body) && was_loaded_before(Coding::identity, original)) {
    return body;
  }
  const auto is_valid =
      body ? verify_precompressed(*body, coding, original, context_.memory) : std::nullopt;
  // After a transient failure, a short lifetime makes a later request try again.
  resource_.dependencies.is_unwatched |= !is_valid.has_value();
  return is_valid.value_or(false) ? body : nullptr;
}

bool RepresentationLoader::has_utf8_content(const Body& body) const {
  // An expired resource was loaded with the same options, so its type has the answer.
  if (context_.has_previous_expired && was_loaded_before(Coding::identity, body)) {
    return context_.previous->get_identity().metadata.content_type.ends_with("charset=utf-8");
  }
  return is_utf8(body);
}

bool RepresentationLoader::was_loaded_before(Coding coding, const Body& body) const {
  if (context_.previous == nullptr) return false;
  const auto& previous = context_.previous->representations[http::to_index(coding)];
  return previous && previous->body.get() == &body;
}

}  // namespace prws::files
