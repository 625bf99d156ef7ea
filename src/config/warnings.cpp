#include "prws/config/warnings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "prws/config/effective_settings.hpp"
#include "prws/config/environment.hpp"
#include "prws/config/http_types.hpp"
#include "prws/config/value_checks.hpp"
#include "prws/os/file.hpp"
#include "prws/os/timeout.hpp"
#include "prws/routing/password_file.hpp"
#include "prws/util/hash.hpp"

namespace prws::config {
namespace {

using routing::VirtualHost;

constexpr std::size_t max_warning_count = 100;

bool is_blocked_dot_path(const VirtualHost& site, const std::string& path) {
  const bool has_dot_segment =
      path.find("/.", (path + "/").starts_with("/.well-known/") ? 1 : 0) != std::string::npos;
  return has_dot_segment && !site.find_policy(path)->dot_files;
}

bool is_regular_file(const std::string& path) {
  os::report_progress(path);
  const auto info = os::stat_file(path);
  return info && info->is_regular();
}

// Returns why `site` cannot serve `page` as the body of a response with `status`, or an empty
// string.
std::string diagnose_page(const VirtualHost& site, const std::string& page,
                          const std::string& status) {
  if (site.find_policy(page)->fixed_response)
    return fmt::format("`respond` applies to {0}; set respond = false under [paths.\"{0}\"]", page);
  if (site.find_redirect(page)) return page + " is redirected, so it is never used";
  if (is_blocked_dot_path(site, page))
    return page + " begins with a dot, so it needs dot_files = true";

  const auto [prefix, directory] = site.find_mount(page);
  const std::string file = directory + page.substr(prefix.size());
  if (!is_regular_file(file)) {
    const auto policy = site.find_policy(page);
    const auto has_index = [&](const std::string& name) { return is_regular_file(file + name); };
    if (page.ends_with('/') ? std::ranges::none_of(policy->index, has_index)
                            : !(policy->clean_urls && is_regular_file(file + ".html"))) {
      return fmt::format("{} does not exist or is not an accessible file; the value is a URL path",
                         file);
    }
  }
  if (status != "401" && status != "403") return "";
  const routing::AccessRule rule = site.find_policy(page)->access_rule;
  if (status == "401" ? rule.password_file.empty() : rule.allow.empty() && rule.deny.empty())
    return "";
  return fmt::format(
      "{0} is protected too, so rejected clients never get it; set {1} under [paths.\"{0}\"]", page,
      status == "401" ? "auth.file = \"off\"" : "allow = [] and deny = []");
}

class WarningCollector {
 public:
  WarningCollector(const Assignments& assignments, const Settings& settings)
      : settings_(settings), assignments_(remove_overridden(assignments)) {
    for (const Assignment& assignment : assignments_) by_key_.emplace(assignment.key, &assignment);
    // `assignments_` has canonical keys, which no longer show how a name was quoted.
    for (const Assignment& assignment : assignments) {
      if (warnings_.size() == max_warning_count) break;
      add_warning(assignment, diagnose_missing_brackets(assignment));
    }
  }

  std::vector<std::string> collect_warnings() {
    for (const Assignment& assignment : assignments_) {
      if (warnings_.size() >= max_warning_count) {
        warnings_.push_back(fmt::format("stopped after {} warnings", warnings_.size()));
        break;
      }
      check_assignment(assignment, resolve_option_path(assignment.key));
    }
    return std::move(warnings_);
  }

 private:
  void add_warning(const Assignment& assignment, const std::string& message) {
    if (!message.empty()) warnings_.push_back(format_diagnostic(assignment, message));
  }

  void check_assignment(const Assignment& assignment, const OptionPath& path) {
    if (checked_patterns_.insert(path.pattern).second) {
      add_warning(assignment, diagnose_pattern(path.pattern));
    }
    for (std::size_t i = 0; i < assignment.values.size(); ++i) {
      const std::string& value = assignment.values[i];
      std::string message =
          get_template(assignment, i).empty() ? diagnose_literal(path, value) : "";
      if (message.empty()) message = diagnose_value(path, value);
      if (!message.empty()) return add_warning(assignment, message);
    }
    if (assignment.values.empty() || assignment.values[0].empty()) return;

    const std::string& key = path.option->key;
    if (key == "auth.file") return check_password_file(assignment);
    if (key == "error_pages" || key == "maintenance.page" ||
        (key == "spa" && assignment.values[0].starts_with('/'))) {
      return check_page(assignment, path);
    }
    add_warning(assignment, diagnose_conflict(assignment, path));
  }

  // Returns how another setting cancels this one, or an empty string.
  std::string diagnose_conflict(const Assignment& assignment, const OptionPath& path) const {
    const std::string& key = path.option->key;
    if (key == "headers") return diagnose_header_conflict(path);
    if (key == "clients.burst" && settings_.client_rate == 0 && settings_.client_burst != 0) {
      return "this has no effect without clients.max_rate";
    }
    if (key == "upstream.cache" && is_enabled(&assignment) && !has_upstream(path.site))
      return "this has no effect without upstream.url, php.address or fastcgi.address; files are "
             "always cached";
    if (key == "response_cache.max_entry_size" &&
        settings_.max_cached_response_size > settings_.response_cache_bytes / 16) {
      return fmt::format(
          "a body is also limited to 1/16 of response_cache.max_bytes, which is {} bytes",
          settings_.response_cache_bytes / 16);
    }
    if (key == "hsts" && is_enabled(&assignment) && settings_.tls_listen.empty() &&
        settings_.trusted_proxies.empty() && settings_.proxy_protocol.empty()) {
      return "the header is sent only over HTTPS, which needs tls.listen, or proxy.trusted or "
             "proxy.protocol behind a proxy that terminates TLS";
    }
    if (key == "mounts") {
      const std::string prefix = types::mount_prefix().parse_text(path.member, assignment);
      if (is_blocked_dot_path(get_site(path.site), prefix + "/")) {
        return "a name that begins with a dot is served only with dot_files = true";
      }
    }
    return "";
  }

  std::string diagnose_header_conflict(const OptionPath& path) const {
    const std::string name = http::normalize_header_name(path.member);
    if (name == "Cache-Control" &&
        is_enabled(find_in_table(path.site, path.pattern, "immutable"))) {
      return "`immutable` in the same table replaces this header";
    }
    if (name == "Strict-Transport-Security" && is_enabled(find_inherited(path, "hsts"))) {
      return "`hsts` sends this header too; put the value in `hsts`";
    }
    if (name != "Access-Control-Allow-Origin") return "";
    const Assignment* cors = find_inherited(path, "cors");
    if (!is_enabled(cors) || std::ranges::count(cors->values, "*") > 0) return "";
    return "`cors` sends this header too, and browsers reject a response that has two";
  }

  static bool is_enabled(const Assignment* assignment) {
    return assignment != nullptr && !assignment->values.empty() &&
           parse_boolean(assignment->values[0]).value_or(true);
  }

  const Assignment* find_in_table(const std::string& site, const std::string& pattern,
                                  const std::string& key) const {
    const Option* option = resolve_option_path({key}).option;
    const auto found = by_key_.find(OptionPath{site, pattern, option, ""}.to_canonical_key());
    return found != by_key_.end() ? found->second : nullptr;
  }

  // Searches the table of `path`, then its site, then the top level.
  const Assignment* find_inherited(const OptionPath& path, const std::string& key) const {
    const Assignment* found = find_in_table(path.site, path.pattern, key);
    if (found == nullptr) found = find_in_table(path.site, "", key);
    return found != nullptr ? found : find_in_table("", "", key);
  }

  const VirtualHost& get_site(const std::string& name) const {
    return *settings_.sites->find_by_id(util::hash_text(name));
  }

  // For the top level, in any site.
  bool has_upstream(const std::string& site_name) const {
    return site_name.empty()
               ? std::ranges::any_of(settings_.sites->get_sites(), &VirtualHost::has_upstream)
               : get_site(site_name).has_upstream();
  }

  void check_password_file(const Assignment& assignment) {
    const std::string file = types::file_path({"off"}).parse_single(assignment);
    if (file.empty() || !checked_password_files_.insert(file).second) return;
    os::report_progress(file);
    try {
      const auto users = routing::PasswordFile::get_instance(file)->read_users().users;
      for (const std::string& warning : users->warnings) add_warning(assignment, warning);
    } catch (const std::runtime_error& error) {
      add_warning(assignment, error.what());
    }
  }

  // A page that is set outside any [paths] table must exist in every site that inherits it. A
  // top-level [paths] table may be meant for one site, so its page must exist in at least one.
  void check_page(const Assignment& assignment, const OptionPath& path) {
    const std::string page = types::url_path().parse_single(assignment);
    const std::string status =
        path.member.empty() ? "" : types::error_status().parse_text(path.member, assignment);
    if (!checked_pages_.insert({path.site, path.pattern.empty() ? "" : "*", status, page}).second)
      return;
    if (!path.site.empty())
      return add_warning(assignment, diagnose_page(get_site(path.site), page, status));

    std::string message;
    for (const auto& site : settings_.sites->get_sites()) {
      if (site->redirects.contains("/*")) continue;
      if (path.pattern.empty() && !inherits_page(*site, page, status)) continue;
      message = diagnose_page(*site, page, status);
      if (path.pattern.empty() ? !message.empty() : message.empty()) break;
    }
    add_warning(assignment, message);
  }

  // An empty `status` means the page of `spa` or of maintenance.
  static bool inherits_page(const VirtualHost& site, const std::string& page,
                            const std::string& status) {
    const routing::PathOptions& defaults = site.path_defaults;
    return status.empty() ? page == defaults.spa || page == defaults.maintenance.page
                          : page == defaults.error_pages.at(status);
  }

  const Settings& settings_;
  const Assignments assignments_;
  std::map<Key, const Assignment*> by_key_;
  std::set<std::string> checked_patterns_;
  std::set<std::string> checked_password_files_;
  std::set<std::array<std::string, 4>> checked_pages_;
  std::vector<std::string> warnings_;
};

}  // namespace

std::vector<std::string> list_warnings(const Assignments& assignments, const Settings& settings) {
  return WarningCollector(assignments, settings).collect_warnings();
}

}  // namespace prws::config
