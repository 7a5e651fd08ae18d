// For tests of what is once for each process, or what may end one.
#pragma once

#include <functional>

namespace kiln::testing {

/// Runs the current test from the top in a new process, where this call runs `scenario` and then exit(). The test
/// fails if the scenario fails or hangs, or if the process doesn't end cleanly, with stderr matching `printed`.
void in_new_process(const std::function<void()>& scenario, const char* printed = "");

/// The same in a plain fork, which starts from the state that this process has now. It ends without exit handlers.
void in_fork(const std::function<void()>& scenario);

}  // namespace kiln::testing
