#include <gtest/gtest.h>

#include <random>

#include "../../support.hpp"

namespace prws::test {
namespace {

namespace fs = std::filesystem;

class FileCache : public testing::Test {
 protected:
  FileCache() { set_limits({64 << 20, 1000, 100}); }

  void TearDown() override { run_jobs(cache, cache.take_jobs()); }

  void set_limits(cache::CacheUsage limits) { cache.configure(router, limits); }

  const files::Resource* acquire_resource(cache::Pin& pin, const std::string& path) {
    return cache.acquire_resource(pin,
                                  {files::CacheKey::Kind::page, router->get_sites()[0]->id, path},
                                  7, Clock::now() + clock_offset);
  }

  const files::Resource& load_resource(cache::Pin& pin, const std::string& path) {
    while (acquire_resource(pin, path) == nullptr) run_jobs(cache, cache.take_jobs());
    return *acquire_resource(pin, path);
  }

  static std::string get_text(const files::Resource& resource) {
    return std::string(resource.status == http::Status::ok ? resource.get_identity().body->bytes
                                                           : "none");
  }

  std::string fetch_text(const std::string& path) {
    cache.process_file_events();
    cache::Pin pin;
    std::string text = get_text(load_resource(pin, path));
    cache.release(pin);
    return text;
  }

  static std::uint64_t get_load_count() {
    return telemetry::sum_counters()[telemetry::Counter::cache_loads];
  }

  TemporaryDirectory root;
  std::shared_ptr<const routing::Router> router = build_settings(root.path).sites;
  cache::FileCache cache;
  Duration clock_offset{};
};

TEST_F(FileCache, ManyRequestsShareOneLoad) {
  root.write_file("a", "one");
  std::array<cache::Pin, 5> pins;
  for (cache::Pin& pin : pins) EXPECT_EQ(acquire_resource(pin, "/a"), nullptr);
  engine::Batch jobs = cache.take_jobs();
  EXPECT_EQ(jobs.size(), 1);
  run_jobs(cache, std::move(jobs));
  for (cache::Pin& pin : pins) EXPECT_EQ(get_text(*acquire_resource(pin, "/a")), "one");
}

TEST_F(FileCache, AChangeDuringALoadSendsOnlyLaterRequestsToANewOne) {
  root.write_file("a", "old");
  cache::Pin early;
  cache::Pin late;
  acquire_resource(early, "/a");
  const std::unique_ptr<cache::BlockingJob> load(&cache.take_jobs().pop<cache::BlockingJob>());
  load->execute(files::allow_any_device);
  root.write_file("a", "new");
  cache.process_file_events();
  acquire_resource(late, "/a");
  EXPECT_EQ(load->complete(cache, Clock::now()).size(), 2);
  EXPECT_EQ(get_text(load_resource(late, "/a")), "new");
  EXPECT_EQ(get_text(load_resource(early, "/a")), "old");
}

TEST_F(FileCache, APinnedEntryOutlivesAPurgeAndCountsUntilItIsReleased) {
  root.write_file("a", "kept");
  cache::Pin pin;
  const files::Resource& resource = load_resource(pin, "/a");
  cache.purge();
  EXPECT_EQ(get_text(resource), "kept");
  EXPECT_EQ(cache.get_usage().entries, 1);
  EXPECT_TRUE(cache.needs_maintenance());
  cache::ReleaseQueue::Collector(cache.get_release_queue()).release(pin);
  cache.process_releases();
  cache.run_maintenance(Clock::now());
  EXPECT_EQ(cache.get_usage(), cache::CacheUsage());
  EXPECT_FALSE(cache.needs_maintenance());
}

TEST_F(FileCache, PinnedSnapshotsStayWithinTheLimitAndTheRestAreServedFromTheirFiles) {
  set_limits({1 << 20, 1000, 100});
  std::array<cache::Pin, 10> pins;
  int snapshot_count = 0;
  for (std::size_t i = 0; i < pins.size(); ++i) {
    root.write_file(std::to_string(i), std::string(300'000, 'x'));
    snapshot_count +=
        load_resource(pins[i], "/" + std::to_string(i)).get_identity().body->is_snapshot() ? 1 : 0;
  }
  EXPECT_EQ(snapshot_count, 3);
  EXPECT_LE(cache.get_usage().bytes, 1 << 20);
}

TEST_F(FileCache, AScanDoesNotEvictTheHotSet) {
  set_limits({64 << 20, 100, 100});
  const auto fetch_hot_set = [&] {
    for (int i = 0; i < 50; ++i) fetch_text("/hot" + std::to_string(i));
  };
  fetch_hot_set();
  fetch_hot_set();
  for (int i = 0; i < 2000; ++i) fetch_text("/scan" + std::to_string(i));
  const std::uint64_t before = get_load_count();
  fetch_hot_set();
  EXPECT_EQ(get_load_count(), before);
  EXPECT_EQ(cache.get_usage().entries, 100);
}

TEST_F(FileCache, AnUnwatchedEntryExpiresAfterASecond) {
  root.write_file("a", "one");
  fs::create_hard_link(root.path / "a", root.path / "b");
  cache::Pin first;
  EXPECT_TRUE(load_resource(first, "/a").dependencies.is_unwatched);
  clock_offset = 1100ms;
  cache::Pin second;
  EXPECT_EQ(acquire_resource(second, "/a"), nullptr);
  run_jobs(cache, cache.take_jobs());
}

TEST_F(FileCache, ADirectoryThatIsSwappedBetweenTwoLoadsIsFoundAgain) {
  root.write_file("live/deep/a", "old");
  root.write_file("live/deep/b", "old");
  root.write_file("next/deep/b", "new");
  EXPECT_EQ(fetch_text("/live/deep/a"), "old");
  fs::rename(root.path / "live", root.path / "past");
  fs::rename(root.path / "next", root.path / "live");
  cache::Pin pin;
  EXPECT_EQ(get_text(load_resource(pin, "/live/deep/b")), "new");
}

TEST_F(FileCache, ASlabThatIsMostlyUnusedCountsAndIsDropped) {
  root.write_file("stays", std::string(30'000, 's'));
  fetch_text("/stays");
  EXPECT_GE(cache.get_usage().bytes, os::huge_page_size);
  const std::uint64_t before = get_load_count();
  for (char letter = 'a'; letter < 'k'; ++letter) {
    root.write_file("changes", std::string(2 << 20, letter));
    EXPECT_EQ(fetch_text("/changes").back(), letter);
    cache.run_maintenance(Clock::now());
    EXPECT_LE(cache.get_usage().bytes, 16 << 20);
  }
  EXPECT_EQ(fetch_text("/stays"), std::string(30'000, 's'));
  EXPECT_EQ(get_load_count() - before, 11);
}

TEST_F(FileCache, PinnedSmallEntriesStayWithinTheLimitAndFurtherLoadsAreRejected) {
  constexpr std::uint64_t max_bytes = 8 << 20;
  set_limits({max_bytes, 100'000, 100});
  root.write_file("a", std::string(12'000, 'x'));
  for (char digit = '0'; digit <= '9'; ++digit)
    fs::create_symlink(".", root.path / std::string{digit});
  std::vector<cache::Pin> pins(8000);
  std::size_t rejected_count = 0;
  for (std::size_t i = 0; i < pins.size(); ++i) {
    std::string path;
    for (const char digit : std::to_string(i)) path += {'/', digit};
    const files::Resource& resource = load_resource(pins[i], path + (i < 1000 ? "/a" : "/absent"));
    rejected_count += resource.status == http::Status::unavailable ? 1 : 0;
    ASSERT_LE(cache.get_usage().bytes, max_bytes);
  }
  EXPECT_GT(rejected_count, 6000);
  for (cache::Pin& pin : pins) cache.release(pin);
  EXPECT_EQ(fetch_text("/a").size(), 12'000);
}

TEST_F(FileCache, AFailedAllocationCancelsOnlyItsJob) {
  root.write_file("a", "one");
  cache::Pin pin;
  acquire_resource(pin, "/a");
  const std::unique_ptr<cache::BlockingJob> load(&cache.take_jobs().pop<cache::BlockingJob>());
  execute_job(*load, [](dev_t) { throw std::bad_alloc(); });
  load->complete(cache, Clock::now());
  EXPECT_EQ(acquire_resource(pin, "/a")->status, http::Status::unavailable);
  EXPECT_EQ(fetch_text("/a"), "one");
}

TEST_F(FileCache, AgreesWithTheDiskUnderRandomChanges) {
  const std::array<std::string, 8> names{"a", "b", "a/a", "a/b", "b/a", "b/b", "a/a/a", "b/a/b"};
  std::minstd_rand random(1);
  for (int step = 0; step < 1500; ++step) {
    const fs::path source = root.path / names[random() % names.size()];
    const fs::path destination = root.path / names[random() % names.size()];
    std::error_code ignored;  // most operations fail in most states
    switch (random() % 6) {
      case 0:
        fs::remove_all(source, ignored);
        break;
      case 1:
        fs::create_directories(source, ignored);
        break;
      case 2:
        fs::rename(source, destination, ignored);
        break;
      case 3:
        fs::create_symlink(destination, source, ignored);
        break;
      default:
        std::ofstream(source) << step;
    }
    for (const std::string& name : names) {
      const bool is_file = fs::is_regular_file(root.path / name, ignored);
      ASSERT_EQ(fetch_text("/" + name), is_file ? os::read_file(root.path / name) : "none")
          << step << " " << name;
    }
  }
}

}  // namespace
}  // namespace prws::test
