#include "tests/fuzz/exercise.h"

// A row body goes through all that an elementwise one does, and has its reductions marked too.
void kiln::fuzzing::fuzz(std::string_view input) {
  exercise_kernel("rowwise", "T x, T w = 1, T t[] -> T y, row T r", input, "f32");
}
