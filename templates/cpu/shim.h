// Makes a host compiler read CUDA source: its keywords, built-in variables, barriers, types and functions.
#pragma once

#include "templates/cpu/keywords.h"
#include "templates/cpu/row_forms.h"
#include "templates/cpu/vector_types.h"
// After the forms of its rows.
#include "templates/cpu/cuda_functions.h"
