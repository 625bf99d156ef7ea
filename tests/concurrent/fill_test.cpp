#include "prws/cache/fill.hpp"

#include <gtest/gtest.h>

#include <condition_variable>
#include <random>
#include <thread>

namespace prws::cache {
namespace {

// One writer and several readers, each of which sleeps until the fill wakes it. So a lost wake-up
// hangs the test.
class FillThreads : public testing::TestWithParam<std::uint64_t> {
 protected:
  static constexpr Waiter writer_id = 3;

  FillThreads() {
    memory_.budget->set_limit(64 << 20);
    std::ranges::generate(
        body_, [random = std::mt19937(1)]() mutable { return static_cast<char>(random()); });
  }

  void write_body() {
    auto metadata = std::make_shared<ResponseMetadata>();
    metadata->content.upstream_etag.emplace();
    fill_->set_writer(writer_id);
    fill_->start_response(std::move(metadata), std::nullopt);
    std::mt19937 random(2);
    for (std::string_view rest = body_; !rest.empty();) {
      while (!fill_->can_append()) wake_ups_[writer_id].acquire();
      const std::string_view part = rest.substr(0, random() % 40'000 + 1);
      fill_->append_body(part);
      fill_->wake_readers();
      rest.remove_prefix(part.size());
    }
    fill_->complete_response();
    fill_->wake_readers();
  }

  std::string read_body(Fill::Reader& reader) {
    std::string received;
    for (http::BodyChunk chunk = fill_->peek_chunk(reader, 1);
         chunk.kind != http::BodyChunk::Kind::end;
         chunk = fill_->peek_chunk(reader, 5'000 * (reader.connection + 1))) {
      if (chunk.kind == http::BodyChunk::Kind::pending) {
        wake_ups_[reader.connection].acquire();
      } else {
        received.append(chunk.bytes, chunk.size);
        fill_->consume_bytes(reader, chunk.size);
      }
    }
    fill_->remove_reader(reader);
    return received;
  }

  struct WakeUps {
    void release() {
      const std::lock_guard lock(mutex);
      is_pending = true;
      condition.notify_one();
    }
    void acquire() {
      std::unique_lock lock(mutex);
      condition.wait(lock, [this] { return std::exchange(is_pending, false); });
    }

    std::mutex mutex;
    std::condition_variable condition;
    bool is_pending = false;
  };

  std::string body_ = std::string(1 << 20, '\0');
  std::array<WakeUps, writer_id + 1> wake_ups_;
  const WakeFunction wake_ = [this](std::span<const Waiter> ids) {
    for (const Waiter id : ids) wake_ups_[id].release();
  };
  files::CacheMemory memory_;
  std::optional<Fill> fill_{std::in_place, memory_, wake_, GetParam()};
};

TEST_P(FillThreads, EveryReaderGetsTheWholeBodyWhetherOrNotItIsStorable) {
  std::array<Fill::Reader, writer_id> readers;
  std::array<std::string, writer_id> received;
  std::vector<std::jthread> threads;
  for (Waiter id = 0; id < writer_id; ++id) {
    readers[id].connection = id;
    fill_->add_reader(readers[id]);
    threads.emplace_back([&, id] { received[id] = read_body(readers[id]); });
  }
  write_body();
  threads.clear();

  EXPECT_EQ(std::ranges::count(received, body_), writer_id);
  EXPECT_EQ(fill_->get_progress().identity != nullptr, GetParam() >= body_.size());
  fill_.reset();
  EXPECT_EQ(memory_.budget->get_used(), 0);
}

INSTANTIATE_TEST_SUITE_P(MaxBodySizes, FillThreads, testing::Values(0, 300'000, 1 << 20));

}  // namespace
}  // namespace prws::cache
