#include "prws/engine/object_pool.hpp"

#include <gtest/gtest.h>
#include <sched.h>

#include <thread>

namespace prws::engine {
namespace {

TEST(ObjectPool, ReusesLastInFirstOutAndShrinksAsTasksReturn) {
  ObjectPool pool([] { return std::make_unique<Task>(); });
  pool.resize(10);
  Batch out = pool.acquire(8);
  Task& last = out.pop();
  pool.release(Batch(last));
  EXPECT_EQ(&pool.acquire(1).pop(), &last);
  out.push(last);
  pool.resize(3);
  EXPECT_EQ(pool.get_available_count(), 0);
  pool.release(std::move(out));
  EXPECT_EQ(pool.get_available_count(), 3);
}

void pin_to_core(int core) {
  cpu_set_t only{};
  CPU_SET(core, &only);
  ASSERT_EQ(::sched_setaffinity(0, sizeof only, &only), 0);
}

TEST(ObjectPool, PrefersTheLocalFreeListThenOtherCoresThenUnusedTasks) {
  cpu_set_t allowed{};
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  if (!CPU_ISSET(0, &allowed) || !CPU_ISSET(1, &allowed)) GTEST_SKIP() << "requires two cores";
  std::jthread([] {
    ObjectPool pool([] { return std::make_unique<Task>(); });
    pin_to_core(0);
    pool.resize(5);
    Batch both = pool.acquire(2);
    Task& first = both.pop();
    Task& second = both.pop();
    pool.release(Batch(first));
    pin_to_core(1);
    pool.release(Batch(second));
    pin_to_core(0);
    Batch all = pool.acquire(6);
    EXPECT_EQ(all.size(), 5);
    EXPECT_EQ(&*all.as_range(), &first);
    EXPECT_EQ(first.next, &second);
    pool.release(std::move(all));
  }).join();
}

}  // namespace
}  // namespace prws::engine
