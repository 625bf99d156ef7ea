#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "prws/acme/manager.hpp"
#include "prws/os/epoll.hpp"
#include "prws/routing/router.hpp"
#include "prws/tls/certified_key.hpp"

namespace prws::daemon {

// The certificates of all sites. Its thread watches their files, and loads a renewed pair as soon
// as the pair is complete and valid. Those from ACME belong to an acme::Manager. Thread-safe.
class CertificateStore {
 public:
  struct Set {
    // Throws std::runtime_error.
    static Set load(const config::Settings& settings);

    std::shared_ptr<const routing::Router> sites;
    std::map<routing::CertificateFiles, std::shared_ptr<const tls::CertifiedKey>> certified_keys;
    std::map<routing::CertificateFiles, std::string> renewal_errors;
    std::vector<acme::HostState> acme_hosts;
  };

  // `acme` is null unless acme.agree_tos is set, and must outlive this.
  CertificateStore(Set set, acme::Manager* acme);
  ~CertificateStore();

  void replace(Set set);

  tls::CertifiedKeys find_certificates(std::string_view host) const;
  std::vector<tls::CertificateInfo> list() const;

 private:
  tls::CertifiedKeys find_acme_certificates(std::string_view host,
                                            const routing::VirtualHost& site) const;
  void watch_files();
  std::vector<routing::CertificateFiles> list_files() const;
  std::shared_ptr<const tls::CertifiedKey> find_key(const routing::CertificateFiles& files) const;
  void renew_key(const routing::CertificateFiles& files);

  acme::Manager* const acme_;
  mutable std::mutex mutex_;
  Set set_;
  os::Epoll poller_;
  std::atomic<bool> was_replaced_ = false;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace prws::daemon
