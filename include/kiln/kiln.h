#pragma once

#include "kiln/api.h"

// An older standard gets the one error in that header, and none from these.
#if __cplusplus > 201703L
#include "kiln/bounds.h"
#include "kiln/context.h"
#include "kiln/creation.h"
#include "kiln/device.h"
#include "kiln/dims.h"
#include "kiln/dtype.h"
#include "kiln/error.h"
#include "kiln/expr.h"
#include "kiln/graph.h"
#include "kiln/indexing.h"
#include "kiln/inspect.h"
#include "kiln/kernel.h"
#include "kiln/pointwise.h"
#include "kiln/random.h"
#include "kiln/raw.h"
#include "kiln/reduction.h"
#include "kiln/settings.h"
#include "kiln/sorting.h"
#include "kiln/tensor.h"
#endif
