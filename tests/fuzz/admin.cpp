// Fuzzes the admin socket's commands. Changes are validated as in the server but not applied, so
// that no input can access a file outside the test directory.

#include "../support.hpp"
#include "fuzz.hpp"
#include "prws/admin/request_handlers.hpp"

namespace prws::test {
namespace {

class DryRunControl final : public admin::Control {
 public:
  DryRunControl() { telemetry::set_error_log(nullptr, telemetry::Level::error); }

  admin::StatsSnapshot get_stats() const override {
    return {1,
            1s,
            true,
            "carry",
            telemetry::sum_counters(),
            server_.pipeline.get_gauges(),
            server_.pipeline.get_stage_reports(),
            {}};
  }
  config::ConfigSources get_sources() const override { return sources_; }
  config::Settings get_settings() const override { return settings_; }

  void change_settings(const std::function<void(config::ConfigSources&)>& edit) override {
    config::ConfigSources changed = sources_;
    edit(changed);
    config::build(changed.get_effective_assignments(), machine);
    sources_ = std::move(changed);
  }

  std::string reload() override { return "reloaded"; }
  std::string upgrade(const std::string& program) override { return program; }
  void reopen_logs() override {}
  void purge_cache() override {}
  void access_response_cache(const std::function<void(cache::ResponseCache&)>& access) override {
    server_.pipeline.access_response_cache(access);
  }
  void renew_certificate(std::string_view /*host*/) override {}
  void stop(admin::ShutdownMode /*mode*/) override {}

  void reset_changes() { sources_.reset(""); }

 private:
  RunningServer server_;
  config::Settings settings_ = build_settings(server_.root.path);
  config::ConfigSources sources_{
      "", {config::make_assignment("root", server_.root.path.string(), "test")}};
};

}  // namespace

void fuzz(std::string_view input) {
  thread_local DryRunControl control;
  control.reset_changes();
  const admin::AdminServer::RequestHandler handler = admin::create_command_handler(control);
  std::string unread(input);
  while (const auto response = handler(unread, true)) {
    const std::string& text = response->text;
    const std::size_t size = text.size() - text.find('\n') - 1;
    require(text.empty() || text.starts_with(fmt::format("ok {}\n", size)) ||
                text.starts_with(fmt::format("error {}\n", size)),
            "a response is framed");
    require(text.find('\x1b') == text.npos, "no response contains an escape character");
    if (response->should_close) break;
  }
}

}  // namespace prws::test
