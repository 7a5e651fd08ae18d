#pragma once

/// Marks what libkiln exports. Everything else in the library is hidden.
#define KILN_API __attribute__((visibility("default")))
