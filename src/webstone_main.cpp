// The command line of prws-webstone.

#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cmath>

#include "prws/http/target.hpp"
#include "prws/os/file.hpp"
#include "prws/util/text.hpp"
#include "prws/webstone/sweep.hpp"

namespace prws::webstone {
namespace {

struct Arguments {
  std::string list;
  unsigned copies = 1;
  std::string directory;
  std::string url;
  std::vector<std::string> clients{"10"};
  std::vector<std::string> rates;
  double seconds = 5;
  double warm_up = 1;
  double timeout = 10;
  bool json = false;
  Sweep sweep;

  FileList load_pages() const {
    return parse_file_list(list.empty() ? build_standard_file_list(copies) : os::read_file(list),
                           list);
  }
};

void define_command_line(CLI::App& app, Arguments& arguments) {
  app.set_version_flag("--version", "prws-webstone " PRWS_VERSION);
  app.require_subcommand(0, 1);
  app.option_defaults()->always_capture_default();
  CLI::App& list = *app.add_subcommand("list", "Print WebStone's standard file list");
  CLI::App& generate = *app.add_subcommand("generate", "Create the files in a list");
  CLI::App& run =
      *app.add_subcommand("run", "Generate load against a server that serves the files");
  for (CLI::App* command : {&list, &generate, &run}) {
    CLI::Option* copies =
        command->add_option("--copies", arguments.copies, "Copies of the standard list")
            ->check(CLI::Range(1, 10000));
    if (command == &list) continue;
    command
        ->add_option("--files", arguments.list,
                     "A list of `URL WEIGHT #SIZE` lines, instead of the standard one")
        ->type_name("FILE")
        ->excludes(copies);
  }
  generate.add_option("DIR", arguments.directory, "The server's root")->required();

  Sweep& sweep = arguments.sweep;
  run.add_option("URL", arguments.url, "http://HOST:PORT, and any prefix of the list's paths")
      ->required();
  CLI::Option* clients =
      run.add_option("--clients", arguments.clients,
                     "Clients in each step, such as 1,10,100, or 1:391:10 for FIRST:LAST:STEP");
  CLI::Option* rates =
      run.add_option("--rate", arguments.rates,
                     "Open-loop requests per second in each step, instead of --clients");
  for (CLI::Option* option : {clients, rates}) {
    option->delimiter(',')->allow_extra_args(false)->type_name("STEPS");
  }
  rates->excludes(clients)->default_str("");
  run.add_option("--seconds", arguments.seconds, "The duration of each step")
      ->check(CLI::Range(0.01, 3600.0));
  run.add_option("--warm-up", arguments.warm_up, "Seconds of unmeasured load before the first step")
      ->check(CLI::Range(0.0, 3600.0));
  run.add_option("--timeout", arguments.timeout, "Timeout of each request, in seconds")
      ->check(CLI::Range(0.001, 3600.0));
  run.add_option("--idle", sweep.idle, "Connections to keep open after one request")
      ->check(CLI::Range(0, 1 << 20));
  run.add_option("--unfinished", sweep.unfinished,
                 "Connections to keep open with an incomplete request")
      ->check(CLI::Range(0, 1 << 20));
  run.add_option("--threads", sweep.threads, "Threads that share the load")
      ->check(CLI::Range(1, 256));
  run.add_option("--seed", sweep.seed, "Random seed for selecting files");
  run.add_flag("--json", arguments.json, "Print a line of JSON for each step");
  run.footer(
      "Times are in seconds. Little is the load factor: total response time divided by the step's "
      "duration.\nThe exit status is 1 if it could not run, and 2 if any request failed.");
}

std::vector<unsigned> parse_steps(const std::vector<std::string>& items) {
  std::vector<unsigned> numbers;
  for (const std::string& item : items) {
    std::string_view rest = item;
    const auto next = [&] {
      return parse_number<unsigned>(util::take_until(rest, ':')).value_or(0);
    };
    const bool is_range = item.find(':') != item.npos;
    const unsigned first = next();
    const unsigned last = is_range ? next() : first;
    const unsigned step = is_range ? next() : 1;
    if (first == 0 || last < first || step == 0 || std::max(last, step) > 9'999'999 ||
        !rest.empty()) {
      throw std::runtime_error(fmt::format(
          "expected a number from 1 to 9999999, or an ascending FIRST:LAST:STEP, not \"{}\"",
          item));
    }
    for (unsigned number = first; number <= last; number += step) numbers.push_back(number);
  }
  return numbers;
}

void set_target_url(Sweep& sweep, std::string_view url) {
  if (const std::size_t end = url.find("://"); end != url.npos) {
    if (util::to_lowercase(url.substr(0, end)) != "http") {
      throw std::runtime_error("only http:// URLs are supported");
    }
    url.remove_prefix(end + 3);
  }
  sweep.host = url.substr(0, url.find('/'));
  sweep.server = net::Address::resolve(sweep.host, 80);
  url.remove_prefix(sweep.host.size());
  if (url.ends_with('/')) url.remove_suffix(1);
  for (Page& page : sweep.pages) page.path.insert(0, http::encode_url(url));
}

int run(Arguments& arguments) {
  const auto duration = [](double seconds) {
    if (std::isnan(seconds)) throw std::runtime_error("expected a number of seconds, not nan");
    return std::chrono::round<Duration>(seconds * 1.0s);
  };
  Sweep& sweep = arguments.sweep;
  sweep.pages = arguments.load_pages();
  set_target_url(sweep, arguments.url);
  for (const unsigned number :
       parse_steps(arguments.rates.empty() ? arguments.clients : arguments.rates)) {
    sweep.steps.push_back(arguments.rates.empty() ? Load{.clients = number}
                                                  : Load{.rate = static_cast<double>(number)});
  }
  sweep.step_time = duration(arguments.seconds);
  sweep.warm_up = duration(arguments.warm_up);
  sweep.timeout = duration(arguments.timeout);

  const auto on_progress = [on_terminal = ::isatty(STDERR_FILENO) != 0](std::string_view progress) {
    if (on_terminal) fmt::print(stderr, "\x1b[K{}\r", progress);
  };
  bool needs_header = !arguments.json;
  int status = 0;
  const RequestStats late_requests = sweep.run(on_progress, [&](Result& result) {
    on_progress("");
    if (std::exchange(needs_header, false)) fmt::print("{}\n", format_table_header(result.load));
    fmt::print("{}\n", arguments.json ? format_json_row(result) : format_table_row(result));
    std::fflush(stdout);
    for (const std::string& warning : list_warnings(result, sweep.idle + sweep.unfinished)) {
      fmt::print(stderr, "{}\n", warning);
    }
    if (!result.stats.first_failure.empty() || result.stats.response_times.empty()) status = 2;
  });
  on_progress("");
  if (late_requests.first_failure.empty()) return status;
  fmt::print(stderr, "errors after the last step: {}\n", format_failures(late_requests));
  return 2;
}

}  // namespace
}  // namespace prws::webstone

int main(int argc, char** argv) try {
  using namespace prws::webstone;
  CLI::App app("A load client that uses WebStone's request and file list.", "prws-webstone");
  Arguments arguments;
  define_command_line(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 1;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return 1;
  }
  if (app.got_subcommand("run")) return run(arguments);
  if (app.got_subcommand("list")) {
    fmt::print("{}", build_standard_file_list(arguments.copies));
  } else {
    fmt::print("created {} files in {}\n",
               generate_files(arguments.load_pages(), arguments.directory), arguments.directory);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "prws-webstone: %s\n", error.what());
  return 1;
}
