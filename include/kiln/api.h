#pragma once

#if __cplusplus <= 201703L
#error "kiln needs C++20: compile with -std=c++20"
#endif

/// Marks what libkiln exports. Everything else in the library is hidden.
#define KILN_API __attribute__((visibility("default")))
