#!/usr/bin/env bash
# Runs cudart_tests, whose path is the argument, under compute-sanitizer. It fails on any finding.
set -euo pipefail

# These make the driver refuse a call on purpose: a reset shows in no other way. Their memory is checked all the same.
readonly refused='GpuReset.*:GpuMemory.RunningOut*'
# One crashes a kernel on purpose, one calls after the sanitizer has shut down, and one measures the heap, which the
# sanitizer fills.
readonly unfit='GpuDebug.NamesTheKernelThatCrashes*:GpuProcess.AStaticDestructorCanCall:GpuMemory.IsFlat*'

# The sanitizer doesn't follow a child of clone().
export GTEST_DEATH_TEST_USE_FORK=1

sanitize() { compute-sanitizer --target-processes all --error-exitcode 1 "$@" --gtest_brief=1; }

sanitize "$1" "--gtest_filter=-$refused:$unfit"
sanitize --report-api-errors no "$1" "--gtest_filter=$refused"
