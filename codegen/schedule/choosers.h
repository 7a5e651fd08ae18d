// The choosers that choose() picks among. One that gives nothing doesn't suit the kernel.
#pragma once

#include "codegen/schedule/choose.h"
#include "codegen/schedule/space.h"

namespace kiln::detail {

Stage walk_stage(const IrKernel& kernel, const Space& given, const Target& target);
Stage general_walk_stage(const Space& space, std::string_view reason);
std::optional<Stage> tile_stage(const IrKernel& kernel, const Space& space, const Target& target);
std::optional<Stage> exchange_stage(const IrKernel& kernel, const Space& space, const Target& target);
std::optional<Stage> staged_gather_stage(const IrKernel& kernel, const Space& space);
Choice choose_indexed(const IrKernel& kernel, const Target& target, bool is_general);
Choice choose_rows(const IrKernel& kernel, const Target& target, bool is_general);

inline constexpr std::string_view general_reason = "it serves any layout, for when compiling is off";

// With arrays for `rank` dimensions.
device::WalkArguments<> walk_arguments(const Space& space, std::size_t rank, bool wide);

}  // namespace kiln::detail
