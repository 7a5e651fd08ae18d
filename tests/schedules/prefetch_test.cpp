// A stray prefetch shows in no result, and no sanitizer sees it, so its range is checked in the launch's arguments.
#include <gtest/gtest.h>

#include <cstdint>
#include <cstring>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "codegen/manifest/reader.h"
#include "codegen/plan/plan.h"

namespace kiln::detail {
namespace {

// Of a scatter of a number, on a walk of rank 3: its operands are the target and the index.
struct ScatterArguments {
  device::FaultSink faults;
  device::WalkArguments<2, 3> space;
  device::IndexArguments<2, 1> index;
};

TEST(PrefetchedTarget, IsCoveredFromEndToEndAndNoFurther) {
  for (const std::string target : {"f32:20x900x901", "f16:40x900x901::1", "u8:80x900x901:810900,-901,-1:810902"}) {
    const std::string index = "i32:" + target.substr(target.find(':') + 1, 2) + "x200x901";
    const NodePtr root = read_calls(nlohmann::json{{"op", "scatter_"}, {"args", {target, index, 1}}, {"dim", 1}}).at(0);
    const Call call(*root, Bounds::check);
    const Plan plan = make_plan(call);
    const Launch& launch = *plan.launches().back();
    ASSERT_TRUE(launch.spec.operands.front().prefetched) << target;
    ASSERT_EQ(std::get<VectorSchedule>(launch.spec.schedule).rank, 3) << target;
    std::vector<std::uint64_t> words(launch.arguments.words());
    launch.arguments.fill(words.data(), call, 0);
    ScatterArguments args{};
    std::memcpy(&args, words.data(), sizeof args);

    const TensorData& self = *call.tensors()[call.slot_of(root->argument(0))];
    const std::uint64_t bytes = bytes_of(self.dtype);
    const std::uint64_t first =
        reinterpret_cast<std::uintptr_t>(args.space.operand[0].data) + args.index.words.first * bytes;
    const std::uint64_t end = first + (launch.blocks * args.index.share >> device::share_fraction_bits) * bytes;
    EXPECT_LT(first - self.extent.begin, 4) << target;
    EXPECT_LT(self.extent.end - end, 16) << target;
  }
}

}  // namespace
}  // namespace kiln::detail
