"""Kernels under PyTorch's tracers and autograd. Importing it registers torch.ops.kiln.call, which runs any kernel."""

import json
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from . import _errors, _kiln
from ._kernel import Recipe, Sizes, Text, defined
from ._kiln import _Parameter
from ._pytorch import dtype_named, is_traced

PAIRS = dtype_named("f4e2m1")


@lru_cache(maxsize=1024)
def _read_description(description: str) -> tuple[Text, Sizes, int | None, list[Any], bool]:
    text, *rest = json.loads(description)
    return ((*text[:-1], tuple(text[-1])), *rest)


@torch.library.custom_op("kiln::call", mutates_args={"written"})
def _op(description: str, read: list[Tensor], written: list[Tensor], integers: list[int]) -> None:
    """The description has the kernel, and for each argument a constant or the name of the list that it is next in."""
    text, along, rank, slots, deterministic = _read_description(description)
    lists = {"read": iter(read), "written": iter(written), "integers": iter(integers)}
    values = [
        next(lists[slot]) if isinstance(slot, str) else complex(*slot) if isinstance(slot, list) else slot
        for slot in slots
    ]
    kernel = defined(text).with_sizes(None if rank is None else integers[len(integers) - rank :], along)
    with torch.no_grad():
        kernel.call(tuple(values), {"deterministic": deterministic})


def _call_op(recipe: Recipe, parameters: list[_Parameter], values: list[Any], deterministic: bool) -> None:
    text, over, along, _ = recipe
    lists: dict[str, list[Any]] = {"read": [], "written": [], "integers": []}
    slots: list[Any] = []
    for parameter, value in zip(parameters, values, strict=True):
        if isinstance(value, Tensor | torch.SymInt):
            slots.append(
                "integers" if isinstance(value, torch.SymInt) else "written" if parameter.is_written else "read"
            )
            lists[slots[-1]].append(value)
        else:
            slots.append(
                [value.real, value.imag]
                if isinstance(value, complex)
                else float(value)
                if isinstance(value, torch.SymFloat)
                else value
            )
    description = json.dumps([text, along, None if over is None else len(over), slots, deterministic])
    _op(description, lists["read"], lists["written"], [*lists["integers"], *(over or ())])


def _shape_in_kiln(tensor: Tensor) -> list[Any]:
    return [*tensor.shape[:-1], 2 * tensor.shape[-1]] if tensor.dtype == PAIRS else list(tensor.shape)


def _output_shape(recipe: Recipe, parameter: _Parameter, shape: list[Any]) -> list[Any]:
    """As kiln would allocate it, but the sizes may be symbols."""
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


def _allocate(recipe: Recipe, parameters: list[_Parameter], values: list[Any], dtypes: object) -> dict[int, Tensor]:
    text, over, along, _ = recipe
    kernel = defined(text).with_sizes(None if over is None else [1] * len(over), along)
    missing = kernel.missing_dtypes(tuple(map(_stand_in, values)), {"dtypes": dtypes})
    tensors = [(its, value) for its, value in zip(parameters, values, strict=True) if isinstance(value, Tensor)]
    shapes = [_shape_in_kiln(value) for its, value in tensors if its.is_elementwise]
    whole = list(torch.broadcast_shapes(*shapes) if over is None else over) if missing else []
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


def _run(recipe: Recipe, values: list[Any], options: dict[str, Any]) -> tuple[Tensor, ...]:
    kernel = defined(recipe[0])
    if not is_traced(values):
        results = kernel.with_sizes(recipe[1], recipe[2]).call(tuple(values), options)
        return () if results is None else results if isinstance(results, tuple) else (results,)
    parameters = kernel.parameters()
    outputs = _allocate(recipe, parameters, values, options.get("dtypes"))
    values = [outputs.get(place, value) for place, value in enumerate(values)]
    _call_op(recipe, parameters, values, options.get("deterministic", False))
    return tuple(outputs.values())


def _requires_grad(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recipe: Any, options: dict[str, Any], *values: Any) -> tuple[Tensor, ...]:
        results = _run(recipe, list(values), options)
        parameters = defined(recipe[0]).parameters()
        ctx.backward, ctx.names = recipe[3], [parameter.name for parameter in parameters]
        ctx.outputs = [parameter.name for parameter in parameters if parameter.is_written]
        known = dict(zip(ctx.names, values, strict=True)) | dict(zip(ctx.outputs, results, strict=True))
        wanted = {parameter.name for parameter in defined(ctx.backward[0]).parameters()}
        ctx.layouts = {name: (value.shape, value.dtype) for name, value in known.items() if isinstance(value, Tensor)}
        ctx.numbers = {name: value for name, value in known.items() if name in wanted - ctx.layouts.keys()}
        ctx.saved_names = [name for name in ctx.layouts if name in wanted]
        ctx.save_for_backward(*(known[name] for name in ctx.saved_names))
        ctx.mark_non_differentiable(*(known[name] for name in ctx.outputs if f"grad_{name}" not in wanted))
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        known = ctx.numbers | dict(zip(ctx.saved_names, ctx.saved_tensors, strict=True))
        known |= {f"grad_{name}": gradient for name, gradient in zip(ctx.outputs, gradients, strict=True)}
        parameters = defined(ctx.backward[0]).parameters()
        sums = {}
        for parameter in parameters:
            if parameter.is_written and not parameter.can_be_allocated:
                shape, dtype = ctx.layouts[parameter.name.removeprefix("grad_")]
                sums[parameter.name] = gradients[0].new_zeros(shape, dtype=dtype)
        results = call(ctx.backward, tuple((known | sums).get(parameter.name) for parameter in parameters), {})
        found = sums | dict(zip([its.name for its in parameters if its.can_be_allocated], results, strict=True))

        def gradient_of(name: str) -> Tensor:
            gradient, shape = found[f"grad_{name}"], ctx.layouts[name][0]
            # Autograd itself adds up what was broadcast.
            return gradient.reshape(shape) if gradient.numel() == shape.numel() else gradient

        needs = zip(ctx.names, ctx.needs_input_grad[2:], strict=True)
        return None, None, *(gradient_of(name) if is_needed else None for name, is_needed in needs)


def _check_backward(recipe: Recipe, parameters: Sequence[_Parameter], values: list[Any]) -> None:
    name, backward = recipe[0][1], recipe[3]
    if backward is None:
        raise _errors.ValueError(
            f"{name}: an operand requires gradients, which this call would drop; call it under torch.no_grad(), pass "
            "tensor.detach(), or give it a backward pass, by Kernel.with_backward() or in a torch.autograd.Function"
        )
    theirs = defined(backward[0]).parameters()
    written = {its.name for its in theirs if its.is_written}
    for parameter, value in zip(parameters, values, strict=True):
        if parameter.is_written and value is not None:
            raise _errors.ValueError(
                f"{name}: with gradients, its outputs must be left out, but {parameter.name} is given"
            )
        if _requires_grad(value) and f"grad_{parameter.name}" not in written:
            raise _errors.ValueError(
                f"{name}: {parameter.name} requires gradients, but its backward kernel writes no grad_{parameter.name}"
            )


def call(recipe: Recipe, positional: tuple[object, ...], named: dict[str, Any]) -> tuple[Tensor, ...]:
    """Gives the outputs that it has allocated."""
    kernel = defined(recipe[0])
    values = kernel.in_order(tuple(positional), dict(named))
    options = {name: named[name] for name in ("deterministic", "dtypes") if name in named}
    if options.get("dtypes") is not None:
        options["dtypes"] = dict(options["dtypes"])
    if not (torch.is_grad_enabled() and any(map(_requires_grad, values))):
        return _run(recipe, values, options)
    _check_backward(recipe, kernel.parameters(), values)
    results: tuple[Tensor, ...] = _Differentiable.apply(recipe, options, *values)  # type: ignore[no-untyped-call]
    return results


# Dynamo then leaves it to the tracers that follow, which run Python as it is.
torch.compiler.allow_in_graph(call)  # type: ignore[no-untyped-call]
