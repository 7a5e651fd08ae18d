// KILN_LOG=cache: says why each kernel was not already loaded.
#pragma once

#include <chrono>
#include <string_view>

#include "cache/disk_store.h"
#include "codegen/emit/summary.h"

namespace kiln::detail {

// `outcome` is "compiled", or where the kernel was found.
void log_miss(const Summary& kernel, std::string_view outcome, std::chrono::steady_clock::duration taken);

// Makes the kernels of a store known, as those that were logged are.
void learn_kernels(const cache::DiskStore& store);

}  // namespace kiln::detail
