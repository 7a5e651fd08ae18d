// A program that waits for the stream on its own, and never asks for errors, still hears of a bad index.

#include <gmock/gmock.h>

#include <functional>

#include <kiln/dlpack.h>
#include <kiln/kiln.h>

#include "tests/support/buffer.h"

namespace kiln::testing {
namespace {

TEST(PendingFault, IsThrownOnceByWhateverComesNextBeforeThatQueuesAnything) {
  const Context ctx = context();
  const Tensor x = tensor_of<int>(ctx, {1, 2}), index = tensor_of<int>(ctx, {0, 9});
  const Kernel zero = elementwise("zero", "-> T y", "y = 0;");
  for (const std::function<void()>& next : std::vector<std::function<void()>>{
           [&] { ctx.assign(x, 0); }, [&] { zero(ctx, x); }, [&] { (void)ctx.eval(x + 1); },
           [&] { (void)ctx.empty({1}, DType::i32); }, [&] { (void)tensor_of<int>(ctx, {1}); },
           [&] { (void)to_dlpack(x.flip(0)); }, [&] { (void)to_dlpack_unversioned(x); }}) {
    index_add_(ctx, x, 0, index, 5);
    // Another context on the same stream waits for it, and has no part in the fault.
    context().synchronize();
    EXPECT_THAT(next, ::testing::ThrowsMessage<IndexError>(::testing::HasSubstr("index_add_: index 9")));
    EXPECT_THAT(ctx.download<int>(x), ::testing::ElementsAre(1, 2));
  }
}

}  // namespace
}  // namespace kiln::testing
