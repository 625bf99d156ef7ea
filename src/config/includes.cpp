#include "prws/config/includes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>

#include "prws/config/environment.hpp"
#include "prws/config/option_path.hpp"
#include "prws/config/toml.hpp"
#include "prws/config/types.hpp"
#include "prws/os/file.hpp"
#include "prws/os/timeout.hpp"
#include "prws/util/text.hpp"

namespace prws::config {
namespace {

// An error that gets the location of the `include` that caused it.
struct IncludeError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The backups of editors and package managers have another suffix, and lock files begin with a dot.
bool is_config_file_name(std::string_view name) {
  return !name.starts_with('.') && util::to_lowercase(name).ends_with(".toml");
}

os::FileInfo stat_included_path(const std::string& path) {
  os::report_progress(path);
  if (const auto info = os::stat_file(path)) return *info;
  const int error = errno;
  const bool is_pattern = error == ENOENT && path.find_first_of("*?") != std::string::npos;
  throw IncludeError(
      fmt::format("cannot read {}: {}{}", path, os::describe_errno(error),
                  is_pattern ? "; wildcards are not supported, so name the directory" : ""));
}

void check_file_count(std::size_t file_count) {
  if (file_count <= max_included_files) return;
  throw IncludeError(fmt::format("a config may include at most {} files", max_included_files));
}

// Returns `path` itself, or for a directory its config files in byte order.
std::vector<std::string> list_config_files(const std::filesystem::path& path) {
  if (!stat_included_path(path).is_directory()) return {path};
  std::vector<std::string> files;
  const auto add_file = [&](std::string_view name) {
    os::report_progress(path.native());
    if (is_config_file_name(name)) files.push_back(path / name);
    return files.size() <= max_included_files;
  };
  const os::Descriptor directory = os::open_file(path);
  if (!directory || !os::scan_directory(directory.get(), add_file)) {
    throw IncludeError(fmt::format("cannot list {}: {}", path.native(), os::describe_errno(errno)));
  }
  check_file_count(files.size());
  std::ranges::sort(files);
  return files;
}

// Returns `path` if it cannot be resolved, as for a pipe.
std::string get_real_path(const std::string& path) {
  os::report_progress(path);
  std::error_code error;
  const std::filesystem::path real_path = std::filesystem::canonical(path, error);
  return error ? path : real_path.native();
}

// Within one file, TOML rejects a repeated key. This does the same across files.
void check_duplicate_keys(const Assignments& assignments) {
  std::map<Key, const Assignment*> first_assignments;
  for (const Assignment& assignment : assignments) {
    os::report_progress(assignment.config_file);
    std::optional<OptionPath> path = find_option_path(assignment.key);
    if (!path) continue;
    if (path->option->key.ends_with("headers")) path->member = util::to_lowercase(path->member);
    const Assignment* first =
        first_assignments.try_emplace(path->to_canonical_key(), &assignment).first->second;
    if (first->config_file == assignment.config_file) continue;
    throw Error(format_diagnostic(
        assignment,
        fmt::format("this key is already set at {}; only one file may set it", first->origin)));
  }
}

class ConfigReader {
 public:
  explicit ConfigReader(const std::string& main_path)
      : main_directory_(std::filesystem::path(main_path).parent_path()),
        base_directory_(std::filesystem::absolute(main_path).parent_path()) {
    read_file(main_path, get_real_path(main_path));
  }

  Assignments take_assignments() {
    if (!main_include_) return std::move(assignments_);
    check_duplicate_keys(assignments_);
    assignments_.insert(assignments_.begin(),
                        {main_include_->key, std::move(included_files_), main_include_->origin,
                         base_directory_, main_include_->config_file});
    return std::move(assignments_);
  }

 private:
  void read_file(const std::string& path, const std::string& real_path) {
    std::optional<Assignment> include;
    for (Assignment& assignment : read_toml_file(path, base_directory_, total_size_)) {
      if (is_include(assignment)) {
        include = std::move(assignment);
      } else {
        assignments_.push_back(std::move(assignment));
      }
    }
    if (!include) return;
    if (!main_include_) main_include_ = include;
    ancestors_.push_back(real_path);
    try {
      for (const std::string& path_text : parse_paths(*include)) {
        for (const std::string& file : list_config_files(main_directory_ / path_text)) {
          include_file(file, include->origin);
        }
      }
    } catch (const IncludeError& error) {
      throw Error(format_diagnostic(*include, error.what()));
    }
    ancestors_.pop_back();
  }

  // Returns the paths as they are written, which keeps the locations in messages short.
  static std::vector<std::string> parse_paths(const Assignment& include) {
    try {
      check_variables(include);
      types::file_path().parse_list(include);
    } catch (const Error& error) {
      throw IncludeError(error.what());
    }
    return include.values;
  }

  void include_file(const std::string& path, const std::string& origin) {
    if (!stat_included_path(path).is_regular()) throw IncludeError(path + " is not a regular file");
    const std::string real_path = get_real_path(path);
    if (const auto start = std::ranges::find(ancestors_, real_path); start != ancestors_.end()) {
      throw IncludeError(fmt::format("the includes form a cycle: {} -> {}",
                                     fmt::join(start, ancestors_.end(), " -> "), real_path));
    }
    if (const auto [first, is_new] = include_origins_.try_emplace(real_path, origin); !is_new) {
      throw IncludeError(fmt::format("{} is already included at {}", real_path, first->second));
    }
    if (ancestors_.size() > max_include_depth) {
      throw IncludeError(fmt::format("includes may be nested at most {} deep", max_include_depth));
    }
    included_files_.push_back(std::filesystem::absolute(path));
    check_file_count(included_files_.size());
    read_file(path, real_path);
  }

  const std::filesystem::path main_directory_;  // as the user wrote it
  const std::string base_directory_;            // the same directory, as an absolute path
  ConfigSize total_size_;
  Assignments assignments_;
  std::optional<Assignment> main_include_;
  std::vector<std::string> included_files_;
  std::vector<std::string> ancestors_;                  // real paths, from the main file down
  std::map<std::string, std::string> include_origins_;  // by the real path of the included file
};

}  // namespace

bool is_include(const Assignment& assignment) {
  return assignment.key.size() == 1 && assignment.key[0] == "include";
}

Assignments read_config_files(const std::string& path) {
  return ConfigReader(path).take_assignments();
}

}  // namespace prws::config
