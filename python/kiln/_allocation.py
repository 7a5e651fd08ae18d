"""The outputs that a traced call leaves out, as kiln would allocate them."""

import math
from typing import Any

import torch
from torch import Tensor

from . import _errors, _kiln
from ._kernel import Recipe, defined
from ._kiln import _Parameter
from ._pytorch import dtype_named

PAIRS = dtype_named("f4e2m1")


def _shape_in_kiln(tensor: Tensor) -> list[Any]:
    return [*tensor.shape[:-1], 2 * tensor.shape[-1]] if tensor.dtype == PAIRS else list(tensor.shape)


def _output_shape(recipe: Recipe, parameter: _Parameter, shape: list[Any]) -> list[Any]:
    """The sizes may be symbols."""
    if not parameter.is_row:
        return shape
    row = sorted(int(dim) % len(shape) for dim in ((-1,) if recipe[2] is None else recipe[2]))
    others = [size for dim, size in enumerate(shape) if dim not in row]
    if parameter.group:
        groups = (math.prod(shape[dim] for dim in row) + parameter.group - 1) // parameter.group
        others.insert(row[0] if row else len(others), groups)
    return others


def _stand_in(value: Any) -> Any:
    """One with its dtype and rank, which is never read."""
    if isinstance(value, Tensor):
        return _kiln.Tensor.wrap(256, value.dtype, [1] * value.ndim, [1] * value.ndim, "cpu")
    return 0 if isinstance(value, torch.SymInt) else 0.0 if isinstance(value, torch.SymFloat) else value


def missing_dtypes(recipe: Recipe, values: list[Any], dtypes: object) -> dict[int, str]:
    """The dtype of each output that is left out, by its place."""
    text, over, along, _ = recipe
    kernel = defined(text).with_sizes(None if over is None else [1] * len(over), along)
    return kernel.missing_dtypes(tuple(map(_stand_in, values)), {"dtypes": dtypes})


def allocate(recipe: Recipe, values: list[Any], dtypes: object) -> dict[int, Tensor]:
    text, over, _, _ = recipe
    parameters, missing = defined(text).parameters(), missing_dtypes(recipe, values, dtypes)
    tensors = [(its, value) for its, value in zip(parameters, values, strict=True) if isinstance(value, Tensor)]
    shapes = [_shape_in_kiln(value) for its, value in tensors if its.is_elementwise]
    if not missing:
        return {}
    whole = list(torch.broadcast_shapes(*shapes) if over is None else over)  # type: ignore[no-untyped-call]
    make = torch.zeros if any(parameter.is_length for parameter in parameters) else torch.empty
    outputs = {}
    for place, name in missing.items():
        shape, dtype = _output_shape(recipe, parameters[place], whole), dtype_named(name)
        if dtype is None:
            raise _errors.TypeError(f"{text[1]}: {parameters[place].name} would be {name}, which PyTorch lacks")
        if dtype == PAIRS:
            shape = [*shape[:-1], shape[-1] // 2]
        outputs[place] = make(shape, dtype=dtype, device=tensors[0][1].device)
    return outputs
