// Gets the binary of a kernel for an architecture: from a bundle, from the disk cache, or from the compiler.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/emit/spec.h"
#include "runtime/backend.h"
#include "runtime/environment.h"

namespace kiln::detail {

struct Binary {
  std::string image;
  bool was_compiled = false;
};

// Tries a binary, and throws BinaryRefused if it won't do.
using BinaryTrial = std::function<void(const std::string& image)>;

// Takes the first stored binary, of those flavors, that `accept` doesn't refuse; else compiles one and stores it.
// Trouble with the cache is only a warning. Throws CompileError, or CacheMiss where compiling is off.
Binary find_or_compile(const KernelSpec& spec, Architecture architecture, const std::vector<std::string>& flavors,
                       Environment& environment, const BinaryTrial& accept);

// Makes sure that `store` has the kernel, and returns whether that took a compile. Throws CompileError or
// std::system_error.
bool precompile_into(cache::DiskStore& store, const KernelSpec& spec, Architecture architecture,
                     Environment& environment);

// Copies the entry of a kernel that includes files to where a machine without them looks. Throws std::system_error.
void serve_without_headers(cache::DiskStore& bundle, const KernelSpec& spec, Architecture architecture);

// The name of the kernel's entry in any store.
std::string entry_name_of(const KernelSpec& spec, Architecture architecture, std::string_view flavor,
                          bool line_info = false);

// KILN_DUMP. Failing is only a warning.
void dump_source(const KernelSpec& spec, Environment& environment);

}  // namespace kiln::detail
