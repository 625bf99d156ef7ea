#pragma once

#include <memory>

#include "prws/config/settings.hpp"
#include "prws/telemetry/log_file.hpp"
#include "prws/util/hash.hpp"

namespace prws::daemon {

// The access logs and the error log. Opening and switching are separate steps, so that a config
// whose logs cannot be opened is rejected before anything changes.
class Logs {
 public:
  struct Files {
    std::shared_ptr<telemetry::LogFile::Destination> access;
    std::shared_ptr<telemetry::LogFile::Destination> errors;
    telemetry::Level level{};
    telemetry::LogFile::Destinations site_access = {};  // by Policy::access_log_id
  };

  // Throws std::system_error.
  static Files open(const config::Settings& settings) {
    Files files{
        settings.access_log.empty() ? nullptr : telemetry::LogFile::open(settings.access_log),
        telemetry::LogFile::open(settings.error_log), settings.log_level};
    for (const std::string& path : settings.site_access_logs)
      files.site_access.emplace(util::hash_text(path), telemetry::LogFile::open(path));
    return files;
  }

  explicit Logs(const config::Settings& settings) : access_("prws-log-0", settings.log_buffer) {
    switch_to(open(settings));
  }
  Logs(const Logs&) = delete;
  Logs& operator=(const Logs&) = delete;
  ~Logs() { telemetry::set_error_log(nullptr); }

  void switch_to(const Files& files) {
    // Disabling the access log leaves the old file open for the lines that are still buffered.
    if (files.access) access_.switch_to(files.access);
    access_.set_extra_destinations(files.site_access);
    errors_->switch_to(files.errors);
    telemetry::set_error_log(errors_, files.level);
  }

  telemetry::LogFile& get_access_log() { return access_; }

 private:
  std::shared_ptr<telemetry::LogFile> errors_ =
      std::make_shared<telemetry::LogFile>("prws-log-1", 1 << 20);
  telemetry::LogFile access_;
};

}  // namespace prws::daemon
