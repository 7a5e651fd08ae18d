// How a kernel tells the host of a bad index, and later kernels of the same call.
#pragma once

#include "templates/types.h"

namespace kiln::device {

// @when Misuse
// A rule of row bodies that one has broken. A record has it in place of a dimension, and the reduction or output in
// place of an argument.
enum class Misuse {
  repeated = -1,
  out_of_order = -2,
  partly_reached = -3,
  after_effect = -4,
  varying_output = -5,
  varying_total = -6
};
// @end

// One bad index. It lives in host memory that the device can reach.
struct FaultRecord {
  u32 reported;      // Written last, by the device.
  u32 acknowledged;  // Written by the host. While it is behind `reported`, later faults are not recorded.
  u32 site;
  u32 argument;
  u64 index;
  u32 index_is_signed;
  i32 dim;
  i64 size;
  i64 position;
};

// Any non-zero byte means that the call has met a bad index. Each block of a short check owns one, so nothing has to
// clear them first.
struct alignas(16) BadIndexFlag {
  enum : int { bytes = 16 };
  u64 low, high;
};

struct FaultSink {
  FaultRecord* record;
  u32* claim;          // In device memory, since atomics on host memory are not atomic to the host.
  BadIndexFlag* flag;  // Null unless the call is in place.
  u64 site;            // Names the op and its arguments.
};

}  // namespace kiln::device
