// The cache as a program sees and sets it from C++.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "kiln/kiln.h"
#include "runtime/files.h"
#include "runtime/kernels/binaries.h"
#include "tests/support/device.h"

namespace kiln {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class OwnCache : public ::testing::Test {
 protected:
  void SetUp() override {
    own.cache_dir = directory.path() / "cache";
    configure(own);
  }
  void TearDown() override { configure(usual); }

  void stop_compiling() {
    own.compile = false;
    configure(own);
  }

  const detail::TemporaryDirectory directory;
  const Settings usual = settings();
  Settings own = usual;
  const Context ctx{Device("cpu")};
  const CacheStats before = cache_stats("cpu");
  const Tensor x = ctx.upload(std::vector<float>{1, 2}, {2});
  const Kernel twice = elementwise(testing::unique_name("twice"), "-> inout T x", "x *= 2;");
};

TEST_F(OwnCache, WhatWasPrecompiledRunsWithCompilingOff) {
  precompile("cpu", [&](Context& dry) { twice(dry, x); });
  stop_compiling();
  twice(ctx, x);
  EXPECT_THAT(ctx.download<float>(x), ElementsAre(2, 4));
  EXPECT_EQ(cache_stats("cpu").disk_hits, before.disk_hits + 1);
  EXPECT_EQ(cache_stats("cpu").compiles, before.compiles);
}

TEST_F(OwnCache, AMissWritesNothingAndGoesAwayWhenCompilingIsOnAgain) {
  stop_compiling();
  EXPECT_THAT([&] { twice(ctx, x); }, ThrowsMessage<CacheMiss>(HasSubstr(R"("body":"x *= 2;","args":["f32:2"])")));
  configure(usual);
  twice(ctx, x);
  EXPECT_THAT(ctx.download<float>(x), ElementsAre(2, 4));
}

TEST_F(OwnCache, PrecompilingWithNoCacheOrAnUnwritableOneIsAnError) {
  for (const char* place : {"", "/dev/null/cache"}) {
    own.cache_dir = place;
    configure(own);
    EXPECT_THROW(precompile("cpu", [&](Context& dry) { twice(dry, x); }), ValueError) << place;
  }
}

TEST_F(OwnCache, AnIntactEntryWhoseBinaryIsRefusedIsReplaced) {
  precompile("cpu", [&](Context& dry) { twice(dry, x); });
  cache::DiskStore store(own.cache_dir, cache::DiskStore::Kind::cache);
  const std::string name = store.list().at(0).name;
  store.write(name, {"", "no binary"});
  twice(ctx, x);
  EXPECT_THAT(ctx.download<float>(x), ElementsAre(2, 4));
  EXPECT_EQ(cache_stats("cpu").compiles, before.compiles + 1);
  EXPECT_THAT(store.read(name).value().payload, ::testing::StartsWith("\177ELF"));
}

TEST_F(OwnCache, RecordingWarnsOfAKernelThatItsLineCannotDescribe) {
  own.record = directory.path() / "calls.jsonl";
  configure(own);
  ::testing::internal::CaptureStderr();
  elementwise("latin", "-> inout T x", "x *= 2;  // caf\xe9")(ctx, x);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("UTF-8"));
  EXPECT_THAT(ctx.download<float>(x), ElementsAre(2, 4));
}

}  // namespace
}  // namespace kiln
