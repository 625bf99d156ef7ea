// The command line of prws.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <filesystem>

#include "prws/admin/client.hpp"
#include "prws/admin/explain.hpp"
#include "prws/admin/reference.hpp"
#include "prws/admin/top.hpp"
#include "prws/config/builder.hpp"
#include "prws/config/option_path.hpp"
#include "prws/daemon/start.hpp"

namespace prws {
namespace {

constexpr const char* system_config = PRWS_SYSCONFDIR "/prws/prws.toml";

struct Arguments {
  std::string file;
  std::vector<std::string> sets;
  config::Assignments flags;
  std::string admin;
  bool as_daemon = false;
  bool json = false;
  admin::ExplainRequest explain_request;

  config::Assignments get_assignments() const {
    config::Assignments all = flags;
    for (const std::string& set : sets) {
      const std::size_t equals = set.find('=');
      if (equals == std::string::npos) {
        throw config::Error(fmt::format("--set {}: expected KEY=VALUE", set));
      }
      all.push_back(
          config::make_assignment(set.substr(0, equals), set.substr(equals + 1), "--set"));
    }
    return all;
  }

  // Defaults to the system config file, unless the command line sets a root or an upstream.
  std::string find_config_file(std::string_view requirement = "a config file is required") const {
    const bool has_root = std::ranges::any_of(get_assignments(), [](const auto& set) {
      return set.key.back() == "root" || set.key == config::Key{"upstream", "url"};
    });
    if (!file.empty() || has_root) return file;
    if (std::filesystem::exists(system_config)) return system_config;
    throw config::Error(fmt::format("{}: pass one with -c FILE, because {} does not exist",
                                    requirement, system_config));
  }

  config::ConfigSources load_sources() const { return {find_config_file(), get_assignments()}; }
};

void add_config_options(CLI::App& command, Arguments& arguments, bool takes_file = true) {
  if (takes_file) {
    command
        .add_option("-c,--config", arguments.file,
                    fmt::format("The config file (default: {})", system_config))
        ->type_name("FILE");
  }
  command.add_option("--set", arguments.sets, "Change a setting; `prws reference` lists them")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

// Adds a command-line option that sets the config key `key`.
CLI::Option* add_setting(CLI::App& command, Arguments& arguments, const std::string& name,
                         const std::string& key, const std::string& help) {
  const auto store_setting = [&arguments, name, key](const std::vector<std::string>& values) {
    arguments.flags.push_back(
        {config::parse_key(key), values, name, std::filesystem::current_path()});
  };
  return command.add_option_function<std::vector<std::string>>(name, store_setting, help)
      ->allow_extra_args(false);
}

void add_serve_command(CLI::App& app, Arguments& arguments) {
  CLI::App& serve = *app.add_subcommand(
      "serve", "Serve a directory or an application in the foreground, with no config file");
  CLI::Option* directory =
      add_setting(serve, arguments, "DIR", "root", "The directory")->expected(1)->type_name("");
  CLI::Option* upstream =
      add_setting(serve, arguments, "--upstream", "upstream.url",
                  "Forward every request that names no file in DIR; repeat it to balance")
          ->type_name("URL");
  add_setting(serve, arguments, "--php", "php.address",
              "Run DIR/index.php with the PHP-FPM at this address")
      ->type_name("ADDRESS")
      ->needs(directory)
      ->excludes(upstream);
  serve.callback([&arguments, directory, upstream] {
    if (directory->empty() && upstream->empty()) throw CLI::RequiredError("DIR or --upstream");
    if (!directory->empty() && !upstream->empty())
      arguments.flags.push_back(
          config::make_assignment("upstream.try_files", "true", "--upstream"));
  });
  add_setting(serve, arguments, "--listen", "listen",
              "The listen address (default: 127.0.0.1:8080)")
      ->type_name("ADDR:PORT");
  add_setting(serve, arguments, "--access-log", "log.access",
              "The access log (default: stdout if it is a terminal)")
      ->type_name("FILE");
  add_setting(serve, arguments, "--tls-cert", "tls.cert",
              "Serve HTTPS, with this certificate and chain")
      ->type_name("FILE");
  add_setting(serve, arguments, "--tls-key", "tls.key", "The certificate's private key")
      ->type_name("FILE");
  add_setting(serve, arguments, "--admin", "admin.socket", "The admin socket")->type_name("PATH");
  for (const auto& [key, help] :
       {std::pair("spa", "Serve /index.html for navigation requests to missing pages"),
        std::pair("list", "List directories that have no index file")}) {
    const std::string name = fmt::format("--{}", key);
    serve.add_flag_callback(
        name,
        [&arguments, set = config::make_assignment(key, "true", name)] {
          arguments.flags.push_back(set);
        },
        help);
  }
  add_config_options(serve, arguments, false);
}

void define_command_line(CLI::App& app, Arguments& arguments) {
  app.set_version_flag("--version", "prws " PRWS_VERSION);
  app.require_subcommand(0, 1);
  add_serve_command(app, arguments);

  CLI::App& run = *app.add_subcommand("run", "Run from a config file");
  add_config_options(run, arguments);
  run.add_flag("--daemon", arguments.as_daemon, "Detach into the background once listening");
  add_config_options(
      *app.add_subcommand("check", "Check a config and the files that it references"), arguments);
  add_config_options(*app.add_subcommand("config", "Print the effective settings"), arguments);

  CLI::App& explain =
      *app.add_subcommand("explain", "Show the response to a URL, and the rules that produce it");
  explain.add_option("URL", arguments.explain_request.url, "A URL, or only its path")->required();
  explain.add_option("-H,--header", arguments.explain_request.headers, "A request header")
      ->allow_extra_args(false);
  explain.add_option("-X,--method", arguments.explain_request.method, "The method (default: GET)");
  explain.add_option("--client", arguments.explain_request.client,
                     "The client's address (default: 127.0.0.1)");
  add_config_options(explain, arguments);
  explain.footer("With only a URL, it queries the running server, if there is one.");

  CLI::App& ctl = *app.add_subcommand("ctl", "Send a command to the running server");
  ctl.add_flag("--json", arguments.json, "Print the result as JSON");
  ctl.prefix_command();
  ctl.footer(
      "The command and its arguments follow the options. `prws ctl help` lists the commands.");
  for (CLI::App* command :
       {&ctl, app.add_subcommand("top", "Monitor and tune the pipeline interactively")}) {
    command
        ->add_option("--admin", arguments.admin,
                     "The admin socket (default: the only running server's)")
        ->type_name("PATH");
    command->add_option("-c,--config", arguments.file, "Use the admin.socket of this config file")
        ->type_name("FILE")
        ->excludes("--admin");
  }
  app.add_subcommand("reference", "Print every setting, admin command and metric");
}

// Returns the admin socket's path, or an empty string to search the runtime directories.
std::string find_admin_socket(const Arguments& arguments) {
  if (!arguments.admin.empty()) return arguments.admin;
  std::string file = arguments.file;
  if (file.empty()) {
    if (!admin::find_admin_sockets().empty() || ::access(system_config, R_OK) != 0) return "";
    file = system_config;
  }
  const config::ConfigSources sources(file, {});
  const std::string path = config::get_admin_socket(sources.get_effective_assignments());
  if (path.empty()) throw config::Error(file + ": admin.socket is off; use signals instead");
  return path == "auto" ? "" : path;
}

int run_ctl(const Arguments& arguments, std::vector<std::string> words) {
  if (words.empty()) words = {"help"};
  // The server has a different working directory.
  if (words[0] == "upgrade" && words.size() == 2 && words[1] != "--json") {
    words[1] = std::filesystem::absolute(words[1]);
  }
  admin::Client client(find_admin_socket(arguments));
  // These commands take longer with a larger config, and the server has its own timeouts for them.
  const bool is_slow = words[0] == "reload" || words[0] == "upgrade";
  const admin::CommandResult result = client.send_command(
      fmt::format("{}{}", arguments.json ? "--json " : "", fmt::join(words, " ")),
      is_slow ? 1h : 1min);
  std::FILE* stream = result.ok || arguments.json ? stdout : stderr;
  fmt::print(stream, "{}", result.text);
  std::fflush(stream);
  if (result.ok && (words[0] == "stop" || words[0] == "drain")) client.wait_for_exit();
  return result.ok ? 0 : 1;
}

int run_explain(const Arguments& arguments, const CLI::App& command) {
  const bool has_only_url = command.count_all() == command.count() + 1;
  if (has_only_url && !admin::find_admin_sockets().empty()) {
    return run_ctl(arguments, {"explain", arguments.explain_request.url});
  }
  telemetry::set_error_log(nullptr, telemetry::Level::error);
  const config::ConfigSources sources(
      arguments.find_config_file(
          "with options, or with no running server, a config file is required"),
      arguments.get_assignments());
  fmt::print("{}\n", admin::explain(daemon::load_settings_as_user(sources.copy_without_secrets()),
                                    arguments.explain_request));
  return 0;
}

void print_config(const config::ConfigSources& sources) {
  config::build(sources.get_effective_assignments(), config::Machine::measure());
  for (const config::EffectiveSetting& setting :
       config::list_effective_settings(sources.get_effective_assignments())) {
    // The output has the settings of the included files, so it must not include them again.
    const std::string line =
        fmt::format("{}{} = {}", setting.key == "include" ? "# " : "", setting.key, setting.value);
    fmt::print("{}\n", setting.origin == "default"
                           ? line
                           : fmt::format("{:<48} # {}", line,
                                         telemetry::escape_control_characters(setting.origin)));
  }
}

int run_check(const config::ConfigSources& sources) {
  const std::vector<std::string> warnings = daemon::check_config(sources);
  for (const std::string& warning : warnings) {
    fmt::print(stderr, "prws: {}\n", telemetry::escape_control_characters(warning));
  }
  if (!warnings.empty()) return 1;
  fmt::print("{}: ok\n",
             sources.get_file_path().empty() ? "the settings" : sources.get_file_path());
  for (const std::string& file : sources.list_included_files()) fmt::print("{}: ok\n", file);
  return 0;
}

// For `serve`: if there is a certificate but no tls.listen, the `listen` addresses serve HTTPS.
config::Assignments convert_listeners_to_tls(config::Assignments assignments) {
  const config::Key tls_listen{"tls", "listen"};
  const auto has_key = [&](const config::Key& key) {
    return std::ranges::count(assignments, key, &config::Assignment::key) > 0;
  };
  if (!has_key({"tls", "cert"}) || has_key(tls_listen)) return assignments;
  if (!has_key({"listen"})) {
    assignments.push_back(config::make_assignment(
        "listen", config::resolve_option_path({"listen"}).option->default_value, "serve"));
  }
  for (config::Assignment& assignment : assignments) {
    if (assignment.key == config::Key{"listen"}) assignment.key = tls_listen;
  }
  return assignments;
}

int run_subcommand(const CLI::App& command, Arguments& arguments, daemon::Invocation invocation) {
  const std::string& name = command.get_name();
  if (name == "serve") {
    invocation.on_terminal = ::isatty(STDOUT_FILENO) != 0;
    if (invocation.on_terminal) {
      arguments.flags.insert(arguments.flags.begin(),
                             config::make_assignment("log.access", "stdout", "serve"));
    }
    return daemon::run_server(invocation, "", convert_listeners_to_tls(arguments.get_assignments()),
                              false);
  }
  if (name == "run") {
    return daemon::run_server(invocation, arguments.find_config_file(), arguments.get_assignments(),
                              arguments.as_daemon);
  }
  if (name == "ctl") return run_ctl(arguments, command.remaining());
  if (name == "explain") return run_explain(arguments, command);
  if (name == "check") return run_check(arguments.load_sources());
  if (name == "config") print_config(arguments.load_sources());
  if (name == "top") admin::run_top(find_admin_socket(arguments));
  if (name == "reference") fmt::print("{}", admin::format_reference());
  return 0;
}

}  // namespace
}  // namespace prws

int main(int argc, char** argv) try {
  std::signal(SIGPIPE, SIG_IGN);
  CLI::App app(
      "A web server and reverse proxy, built as a pipeline that can be monitored and tuned live.",
      "prws");
  prws::Arguments arguments;
  prws::define_command_line(app, arguments);
  CLI11_PARSE(app, argc, argv);
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return 2;
  }
  return prws::run_subcommand(*app.get_subcommands().front(), arguments,
                              {prws::os::get_program_path(), {argv + 1, argv + argc}});
} catch (const std::exception& error) {
  const auto* system_error = dynamic_cast<const std::system_error*>(&error);
  const bool is_stdout_closed = system_error != nullptr &&
                                system_error->code() == std::errc::broken_pipe &&
                                std::ferror(stdout) != 0;
  if (!is_stdout_closed) std::fprintf(stderr, "prws: %s\n", error.what());
  return 1;
}
