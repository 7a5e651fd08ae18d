#include "cache/once_map.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <stdexcept>
#include <thread>
#include <vector>

namespace kiln::cache {
namespace {

TEST(OnceMap, ComputesOnceHoweverManyThreadsAsk) {
  constexpr int threads = 16;
  OnceMap<int, int> map;
  std::atomic<int> computed = 0;
  std::latch start(threads);
  std::vector<const int*> results(threads);
  {
    std::vector<std::jthread> askers;
    askers.reserve(threads);
    for (const int*& result : results) {
      askers.emplace_back([&] {
        start.arrive_and_wait();
        result = &map.get(1, [&] {
          std::this_thread::yield();
          return ++computed;
        });
      });
    }
  }
  EXPECT_EQ(computed, 1);
  for (const int* result : results) EXPECT_EQ(result, map.find(1));
}

TEST(OnceMap, OtherKeysDoNotWaitForOneThatIsBeingComputed) {
  OnceMap<int, int> map;
  std::latch started(1);
  std::latch finish(1);
  std::jthread slow([&] {
    map.get(1, [&] {
      started.count_down();
      finish.wait();
      return 10;
    });
  });
  started.wait();
  EXPECT_EQ(map.find(1), nullptr);
  EXPECT_EQ(map.get(2, [] { return 20; }), 20);
  finish.count_down();
  EXPECT_EQ(map.get(1, [] { return -1; }), 10);
}

TEST(OnceMap, KeepsNothingWhenComputingThrows) {
  OnceMap<int, int> map;
  EXPECT_THROW(map.get(1, []() -> int { throw std::runtime_error("no"); }), std::runtime_error);
  EXPECT_EQ(map.find(1), nullptr);
  EXPECT_EQ(map.get(1, [] { return 7; }), 7);
}

TEST(OnceMap, ValuesKeepTheirAddressAsTheMapGrows) {
  OnceMap<int, int> map;
  const int* first = &map.get(0, [] { return 0; });
  for (int key = 1; key < 1000; ++key) map.get(key, [&] { return key; });
  EXPECT_EQ(map.find(0), first);
}

}  // namespace
}  // namespace kiln::cache
