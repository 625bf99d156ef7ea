// Raw bytes through every stage, over a real socket: once in one write, and once in fragments.

#include <random>

#include "../manual_pipeline.hpp"
#include "fuzz.hpp"
#include "prws/util/text.hpp"

namespace prws::test {
namespace {

struct FuzzedSite : ManualPipeline {
  FuzzedSite() {
    telemetry::set_error_log(nullptr, telemetry::Level::error);
    log.switch_to(telemetry::LogFile::open("/dev/null"));
    for (const char* name : {"index.html", "404.html", "a/b.html", "a/b.html.gz"}) {
      root.write_file(name, name);
    }
    root.write_file("large.bin", std::string(70'000, 'x'));
    root.write_file(".hidden", "the secret");
    apply_settings({{"list", "true"},
                    {"spa", "true"},
                    {"compress", "false"},
                    {"cors", "https://a.example"},
                    {"redirects.\"/old/*\"", "/a/*"},
                    {"proxy.trusted", "::/0"},
                    {"log.access", "/dev/null"},
                    {"log.format", "json"},
                    {"cache.max_entries", "100"}});
  }

  std::string exchange_bytes(std::string_view input, std::size_t max_fragment_size) {
    std::array<int, 2> sockets{};
    os::check_syscall(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets.data()),
                      "socketpair");
    const os::Descriptor client(sockets[0]);
    std::string output;
    serve_client(connections.dispatch_connections(
                     Batch(*connections.open_connection(sockets[1], {}, get_time())), get_time()),
                 client, output);
    for (std::minstd_rand random(input.size());
         !input.empty() && connections.get_open_count() > 0;) {
      const std::string_view fragment =
          input.substr(0, max_fragment_size - random() % (max_fragment_size / 2 + 1));
      input.remove_prefix(fragment.size());
      net::send_bytes(client.get(), fragment);
      serve_client(collect_passes(false), client, output);
    }
    net::shut_down_sending(client.get());
    serve_client(collect_passes(false), client, output);
    require(connections.get_open_count() == 0, "the connection closes after the client's FIN");
    require(connections.get_blocks().get_available_count() == block_count &&
                connections.get_overload_manager().connection_memory.get_used() == 0,
            "all blocks and memory are released");
    return output;
  }

  void serve_client(Batch batch, const os::Descriptor& client, std::string& output) {
    for (; !batch.empty(); batch = collect_passes(false)) {
      complete_passes(std::exchange(batch, {}));
      std::array<char, 1 << 16> buffer;
      for (ssize_t size = 0; (size = net::receive_bytes(client.get(), buffer)) > 0;)
        output.append(buffer.data(), size);
    }
  }
};

std::size_t count_responses(std::string_view output) {
  std::size_t count = 0;
  for (std::size_t offset = 0; (offset = output.find("\r\nDate: ", offset)) != output.npos;
       ++offset)
    ++count;
  return count;
}

}  // namespace

void fuzz(std::string_view input) {
  thread_local FuzzedSite site;
  const std::string terminated_input =
      std::string(input) + "\r\n\r\n";  // a long head is parsed again only at its end
  const std::string whole = site.exchange_bytes(terminated_input, 1 << 17);
  const std::string fragmented =
      site.exchange_bytes(terminated_input, 1 + input.size() / (1 + input.size() % 16));
  require(whole.find("the secret") == whole.npos, "no hidden file is served");
  if (input.starts_with(codec::http2_preface)) return;  // whose frames may come in any order
  require(whole.empty() || whole.starts_with("HTTP/1.1 "), "the output begins with a status line");
  // A response can be sent before an invalid chunk arrives, and then has no Connection: close.
  if (util::to_lowercase(input).find("chunked") != std::string::npos) {
    return require(count_responses(whole) == count_responses(fragmented),
                   "any split gives as many responses");
  }
  require(normalize_dates(whole) == normalize_dates(fragmented),
          "any split gives the same responses");
}

}  // namespace prws::test
