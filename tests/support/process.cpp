#include "tests/support/process.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <iostream>

namespace kiln::testing {
namespace {

// Returns the exit status. GoogleTest prints nothing in a child, so failures go to stderr.
int run_as_child(const std::function<void()>& scenario) {
  constexpr unsigned patience_seconds = 600;
  const ::testing::TestResult& result = *::testing::UnitTest::GetInstance()->current_test_info()->result();
  const int inherited = result.total_part_count();
  ::alarm(patience_seconds);
  try {
    scenario();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "the scenario threw: " << error.what();
  }
  int status = 0;
  for (int i = inherited; i < result.total_part_count(); ++i) {
    std::cerr << result.GetTestPartResult(i);
    if (result.GetTestPartResult(i).failed()) status = 1;
  }
  return status;
}

}  // namespace

void in_new_process(const std::function<void()>& scenario, const char* printed) {
  ::testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_EXIT(std::exit(run_as_child(scenario)), ::testing::ExitedWithCode(0), printed);
}

void in_fork(const std::function<void()>& scenario) {
  std::fflush(nullptr);
  const pid_t child = ::fork();
  ASSERT_GE(child, 0);
  if (child == 0) ::_exit(run_as_child(scenario));
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0) << "the wait status of a forked child";
}

}  // namespace kiln::testing
