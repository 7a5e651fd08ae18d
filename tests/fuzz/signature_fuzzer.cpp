#include "tests/fuzz/exercise.h"

void kiln::fuzzing::fuzz(std::string_view input) { exercise_kernel(input, "", "u8:4x64"); }
