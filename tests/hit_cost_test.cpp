// A plain cache hit allocates nothing and takes no mutex. This program puts counters in front of
// the C library's functions, which `new` and std::mutex also go through.

#include <dlfcn.h>
#include <gtest/gtest.h>

#include "support.hpp"

namespace {

std::atomic<long> allocations = 0;
std::atomic<long> locks = 0;
thread_local bool is_client = false;

void count_call(std::atomic<long>& counter) {
  if (!is_client) ++counter;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_realloc(void* old, std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) noexcept { return count_call(allocations), __libc_malloc(size); }
void* calloc(std::size_t count, std::size_t size) noexcept {
  return count_call(allocations), __libc_calloc(count, size);
}
void* realloc(void* old, std::size_t size) noexcept {
  return count_call(allocations), __libc_realloc(old, size);
}
void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return count_call(allocations), __libc_memalign(alignment, size);
}
int posix_memalign(void** result, std::size_t alignment, std::size_t size) noexcept {
  *result = aligned_alloc(alignment, size);
  return *result != nullptr ? 0 : ENOMEM;
}

int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  static const auto real =
      reinterpret_cast<int (*)(pthread_mutex_t*)>(::dlsym(RTLD_NEXT, "pthread_mutex_lock"));
  count_call(locks);
  return real(mutex);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)

namespace prws::test {
namespace {

class HitCost : public testing::TestWithParam<const char*> {};

TEST_P(HitCost, TenThousandHitsAllocateNothingAndTakeNoMutex) {
  is_client = true;
  OptionValues options{{"pipeline.handoff", "wake"}};
  for (const std::string stage : {"accept", "read", "parse", "send", "finalize"}) {
    options.emplace_back("stages." + stage + ".threads", "1");
  }
  RunningServer upstream(
      {{"headers.Cache-Control", "public, max-age=3600"}, {"headers.Vary", "Accept-Language"}});
  upstream.root.write_file("cached/a.txt", "hello\n");
  options.emplace_back("paths.\"/cached/*\".upstream.url",
                       "http://127.0.0.1:" + std::to_string(upstream.port.get_number()));
  options.emplace_back("paths.\"/cached/*\".upstream.cache", "true");
  RunningServer server(options);
  server.root.write_file("a b.bin", std::string(30'000, 'x') + "hello\n");
  std::vector<Client> clients;
  while (clients.size() < 8) clients.emplace_back(server.port.get_number());
  Client error_client(server.port.get_number());

  // Kept-alive, pipelined and one-request connections; a small file, a large one and a cached
  // response; and a cached 404 with the HTML error page.
  const auto send_requests = [&](int count) {
    for (int sent_count = 0; sent_count < count; sent_count += 25) {
      for (const Client& client : clients) {
        client.send(build_request("/hello.txt", browser_headers) + build_request("/a%20b.bin") +
                    build_request("/cached/a.txt?b", browser_headers));
      }
      error_client.send(build_request("/missing", browser_headers));
      ASSERT_TRUE(error_client.receive_until("</p>\n").starts_with("HTTP/1.1 404"));
      Client closing_client(server.port.get_number());
      closing_client.send(build_request("/hello.txt", "Connection: close\r\n"));
      ASSERT_TRUE(closing_client.receive_until("").ends_with("hello\n"));
      for (int i = 0; i < 24; ++i) {
        ASSERT_TRUE(clients[i / 3].receive_until("hello\n").starts_with("HTTP/1.1 200"));
      }
    }
  };
  send_requests(100);
  options[0].second = GetParam();
  config::Settings settings = build_settings(server.root.path, options);
  server.pipeline.apply(settings);

  // Some things allocate once, at an unpredictable time: a thread's first run of a stage, a block's
  // first use, and the maintenance that follows a load. A round that includes one is repeated.
  telemetry::Totals before;
  long call_count = 1;
  for (int round = 0; round < 10 && call_count != 0; ++round) {
    before = telemetry::sum_counters();
    allocations = locks = 0;
    send_requests(15'000);
    call_count = allocations + locks;
  }
  EXPECT_EQ(call_count, 0) << allocations << " allocations, " << locks << " locks";
  telemetry::Totals after = telemetry::sum_counters();
  EXPECT_GE(after[telemetry::Counter::cache_hits] - before[telemetry::Counter::cache_hits], 10'000);
  EXPECT_GE(after[telemetry::Counter::response_cache_hits] -
                before[telemetry::Counter::response_cache_hits],
            4'800);
  EXPECT_EQ(after[telemetry::Counter::cache_loads], before[telemetry::Counter::cache_loads]);

  clients[0].send(build_request("/absent"));
  clients[0].receive_until("Not Found\n");
  EXPECT_GT(allocations, 0) << "a miss allocates, so the counters must see it";
}

INSTANTIATE_TEST_SUITE_P(Handoffs, HitCost, testing::Values("carry", "wake"));

}  // namespace
}  // namespace prws::test
