#include "tests/fuzz/exercise.h"

void kiln::fuzzing::fuzz(std::string_view input) { exercise_kernel("T x, T w = 1, T t[] -> T y", input, "f32:4x64"); }
