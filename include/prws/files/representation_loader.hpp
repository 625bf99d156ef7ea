#pragma once

#include "prws/files/allowed_roots.hpp"
#include "prws/files/file_loader.hpp"

namespace prws::files {

// Whether `file`, which `info` describes, is a secret of the server or a precompressed file of one.
bool is_secret(const ResolvedPath& file, const os::FileInfo& info, const LoadContext& context,
               AllowedRoots& roots);

// Reads a file and its precompressed files into `resource`, whose policies are already set.
class RepresentationLoader {
 public:
  static constexpr int secret_file_error = -1;

  RepresentationLoader(const LoadContext& context, PathResolver& resolver, AllowedRoots& roots,
                       Resource& resource)
      : context_(context), resolver_(resolver), roots_(roots), resource_(resource) {}

  // The last segment of `url_path`, looked up in `directory`, resolved to `file`. Returns 0, an
  // errno or `secret_file_error`.
  int load_representations(const ResolvedPath& directory, const ResolvedPath& file,
                           const std::string& url_path);

 private:
  std::shared_ptr<const Body> read_file(const ResolvedPath& file, http::Coding coding);
  std::shared_ptr<const Body> read_precompressed(const ResolvedPath& file, http::Coding coding,
                                                 const Body& original);
  bool has_utf8_content(const Body& body) const;
  bool was_loaded_before(http::Coding coding, const Body& body) const;

  const LoadContext& context_;
  PathResolver& resolver_;
  AllowedRoots& roots_;
  Resource& resource_;
};

}  // namespace prws::files
