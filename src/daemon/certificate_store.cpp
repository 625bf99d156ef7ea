#include "prws/daemon/certificate_store.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "prws/acme/setup.hpp"
#include "prws/files/path_resolver.hpp"
#include "prws/http/date.hpp"
#include "prws/os/thread.hpp"
#include "prws/os/timeout.hpp"
#include "prws/telemetry/error_log.hpp"

namespace prws::daemon {
namespace {

using routing::CertificateFiles;
using telemetry::Level;

constexpr Duration renewal_debounce = 100ms;  // a renewal replaces several files
constexpr Duration unwatched_poll_interval = 5s;

// The directory entries that lead to one certificate and its key.
struct CertificateWatch {
  CertificateFiles paths;
  files::DependencySet dependencies = {};
  files::FileWatcher::Epoch epoch = 0;  // when `dependencies` were resolved
  Instant poll_time = {};               // applies if inotify might miss a change

  bool needs_check(const files::FileWatcher& watcher, Instant now) const {
    return (dependencies.is_unwatched && now >= poll_time) ||
           watcher.has_changed_since(dependencies.slots, epoch);
  }

  void resolve(const std::shared_ptr<const files::FileWatcher>& watcher) {
    epoch = watcher->get_epoch();
    try {
      dependencies = os::run_with_timeout([paths = paths, watcher] {
        files::DependencySet result;
        files::PathResolver resolver(*watcher, result);
        resolver.find(nullptr, paths.certificate);
        resolver.find(nullptr, paths.key);
        return result;
      });
    } catch (const std::runtime_error&) {
      dependencies = {};
      dependencies.is_unwatched = true;
    }
    poll_time = Clock::now() + unwatched_poll_interval;
  }
};

// Returns `current` if neither file has changed. Throws std::runtime_error.
std::shared_ptr<const tls::CertifiedKey> load_if_changed(
    const CertificateFiles& files, const std::shared_ptr<const tls::CertifiedKey>& current) {
  return os::run_with_timeout([files, current]() -> std::shared_ptr<const tls::CertifiedKey> {
    if (current->matches_files(files.certificate, files.key)) return current;
    return std::make_shared<const tls::CertifiedKey>(files.certificate, files.key);
  });
}

}  // namespace

CertificateStore::Set CertificateStore::Set::load(const config::Settings& settings) {
  acme::check_files(settings);
  Set set{settings.sites, {}, {}, acme::load_host_states(settings)};
  for (const auto& site : set.sites->get_sites()) {
    std::set<std::string> key_types;
    for (const CertificateFiles& files : site->list_certificate_files()) {
      auto& key = set.certified_keys[files];
      os::report_progress(files.certificate);
      if (!key) key = std::make_shared<tls::CertifiedKey>(files.certificate, files.key);
      if (key_types.insert(key->get_key_type()).second) continue;
      throw std::runtime_error(
          fmt::format("{}: tls.cert already lists a certificate with an {} key; a list takes one "
                      "for each key type, and other hosts need their own [sites.NAME]",
                      files.certificate, key->get_key_type()));
    }
  }
  return set;
}

CertificateStore::CertificateStore(Set set, acme::Manager* acme) : acme_(acme) {
  replace(std::move(set));
  thread_ = os::start_thread("prws-certs", [this] { watch_files(); });
}

CertificateStore::~CertificateStore() {
  is_stopping_ = true;
  poller_.interrupt();
  thread_.join();
}

void CertificateStore::replace(Set set) {
  for (const auto& [files, key] : set.certified_keys) {
    try {
      key->require_unexpired();
    } catch (const std::runtime_error& error) {  // the other sites must still be served
      telemetry::log(Level::warning, error.what());
    }
  }
  if (acme_ != nullptr) acme_->replace_hosts(std::move(set.acme_hosts));
  const std::lock_guard lock(mutex_);
  std::swap(set_, set);  // so that the old set is freed without the lock
  was_replaced_ = true;
  poller_.interrupt();
}

tls::CertifiedKeys CertificateStore::find_certificates(std::string_view host) const {
  const std::lock_guard lock(mutex_);
  const routing::VirtualHost& site = set_.sites->find_by_host(host);
  tls::CertifiedKeys keys;
  if (site.uses_acme) keys = find_acme_certificates(host, site);
  if (!keys.empty()) return keys;
  for (const CertificateFiles& files : site.list_certificate_files()) {
    keys.push_back(set_.certified_keys.at(files));
  }
  return keys;
}

// An inherited tls.cert takes precedence over an expired certificate, and over that of another
// host.
tls::CertifiedKeys CertificateStore::find_acme_certificates(
    std::string_view host, const routing::VirtualHost& site) const {
  auto certificate = acme_->find_certificate(host);
  if (site.tls_certs.empty()) {
    // For a client that sends no server name, or an unknown one.
    for (auto name = site.hosts.begin(); !certificate && name != site.hosts.end(); ++name)
      certificate = acme_->find_certificate(*name);
  } else if (certificate && certificate->has_expired(os::get_calendar_time())) {
    return {};
  }
  return certificate ? tls::CertifiedKeys{certificate->key} : tls::CertifiedKeys();
}

std::vector<tls::CertificateInfo> CertificateStore::list() const {
  const std::lock_guard lock(mutex_);
  std::vector<tls::CertificateInfo> infos;
  for (const auto& [files, key] : set_.certified_keys) {
    infos.push_back(key->get_info());
    if (set_.renewal_errors.contains(files)) infos.back().problem = set_.renewal_errors.at(files);
  }
  return infos;
}

std::vector<CertificateFiles> CertificateStore::list_files() const {
  const std::lock_guard lock(mutex_);
  std::vector<CertificateFiles> result;
  result.reserve(set_.certified_keys.size());
  for (const auto& [files, key] : set_.certified_keys) result.push_back(files);
  return result;
}

std::shared_ptr<const tls::CertifiedKey> CertificateStore::find_key(
    const CertificateFiles& files) const {
  const std::lock_guard lock(mutex_);
  const auto found = set_.certified_keys.find(files);
  return found != set_.certified_keys.end() ? found->second : nullptr;
}

// An event causes only the pairs that depend on it to be read again.
void CertificateStore::watch_files() {
  const auto watcher = std::make_shared<files::FileWatcher>();
  poller_.add(watcher->fd(), os::Epoll::level_triggered_input);
  std::vector<CertificateWatch> watches;
  while (!is_stopping_) {
    const bool check_all = was_replaced_.exchange(false);
    if (check_all) {
      watches.clear();
      for (CertificateFiles& files : list_files()) watches.push_back({std::move(files)});
    }
    bool must_poll = false;
    for (CertificateWatch& watch : watches) {
      if (is_stopping_ || was_replaced_) break;
      if (check_all || watch.needs_check(*watcher, Clock::now())) {
        watch.resolve(watcher);  // before the read, so that no change is missed
        renew_key(watch.paths);
      }
      must_poll |= watch.dependencies.is_unwatched;
    }
    poller_.wait(must_poll ? unwatched_poll_interval : os::no_timeout);
    if (!is_stopping_) std::this_thread::sleep_for(renewal_debounce);
    watcher->drain();
  }
}

void CertificateStore::renew_key(const CertificateFiles& files) {
  const auto current = find_key(files);
  if (!current) return;
  std::shared_ptr<const tls::CertifiedKey> loaded;
  std::string error_message;
  try {
    loaded = load_if_changed(files, current);
    loaded->require_unexpired();
  } catch (const std::runtime_error& error) {
    error_message = error.what();
  }

  const std::lock_guard lock(mutex_);
  const auto entry = set_.certified_keys.find(files);
  if (entry == set_.certified_keys.end() || entry->second != current)
    return;  // a reload intervened
  const bool is_new_error =
      std::exchange(set_.renewal_errors[files], error_message) != error_message;
  if (loaded == current) return;
  if (error_message.empty()) {
    entry->second = loaded;
    telemetry::log(Level::info, "loaded the renewed certificate {}, which expires on {}",
                   files.certificate, http::DateText(loaded->get_info().expires).view());
  } else if (is_new_error) {
    telemetry::log(Level::warning, "certificate renewal failed; keeping the current one: {}",
                   error_message);
  }
}

}  // namespace prws::daemon
