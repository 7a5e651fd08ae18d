// Each function here decides whether its schedule suits a space. If so, it sets the launch's schedule, operand specs,
// grid and reason, and appends the space's arguments. All are pure.
#pragma once

#include "codegen/plan/plan.h"
#include "codegen/plan/space.h"
#include "codegen/plan/transpose/exchange_box.h"

namespace kiln::detail {

// `cost` is the body's, as Op::cost.
bool try_tile_schedule(const Space& space, int cost, Launch& launch);
bool try_exchange_schedule(const Space& space, const ExchangeBox& box, int cost, Launch& launch);
bool try_vector_schedule(const Space& space, int cost, Launch& launch);
bool try_staged_gather_schedule(const Space& space, int cost, Launch& launch);
void use_general_schedule(const Space& space, std::string_view reason, Launch& launch);

// Appends a device::WalkArguments.
void append_walk(const Space& space, const device::WalkExtent& extent, std::size_t rank, Launch& launch);

}  // namespace kiln::detail
