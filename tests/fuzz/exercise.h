// What the fuzzers share. A kiln::Error is a fine answer to any input; anything else that goes wrong is a finding.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace kiln::fuzzing {

// Each fuzzer defines this.
void fuzz(std::string_view input);

// Ends the process, which is how libFuzzer learns of a fault.
void require(bool holds, std::string_view claim, std::string_view about = "");

// Plans and emits each call of a manifest line, and checks that the line that kiln writes for it means the same.
void exercise_line(std::string_view line);

// The same for a user's kernel, with a tensor of that dtype for each parameter that takes one.
void exercise_kernel(const char* family, std::string_view signature, std::string_view body, std::string_view dtype);

}  // namespace kiln::fuzzing
