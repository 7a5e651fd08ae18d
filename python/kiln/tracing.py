"""Kernels under PyTorch's tracers and autograd. Importing it registers the ops that traced programs call."""

import json
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from . import _gradients
from ._allocation import allocate, missing_dtypes
from ._kernel import Recipe, defined
from ._pytorch import is_traced

Options = dict[str, Any]


def _with_plain_sizes(recipe: Recipe | None) -> Any:
    if recipe is None:
        return None
    text, over, along, backward = recipe
    sizes = [None if dims is None else [int(size) for size in dims] for dims in (over, along)]
    return [text, *sizes, _with_plain_sizes(backward)]


def _pack(recipe: Recipe, values: list[Any], options: Options) -> tuple[str, list[Tensor], list[Tensor], list[int]]:
    """The description has the kernel, and for each argument a constant or the name of the list that it is next in."""
    text, over, along, backward = recipe
    lists: dict[str, list[Any]] = {"read": [], "written": [], "integers": []}
    slots: list[Any] = []
    for parameter, value in zip(defined(text).parameters(), values, strict=True):
        if isinstance(value, Tensor | torch.SymInt):
            kind = "integers" if isinstance(value, torch.SymInt) else "written" if parameter.is_written else "read"
            slots.append(kind)
            lists[kind].append(value)
        elif isinstance(value, complex):
            slots.append([value.real, value.imag])
        else:
            slots.append(float(value) if isinstance(value, torch.SymFloat) else value)
    rank = None if over is None else len(over)
    description = json.dumps([_with_plain_sizes((text, None, along, backward)), rank, slots, options])
    lists["integers"] += over or ()
    return description, lists["read"], lists["written"], lists["integers"]


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


@lru_cache(maxsize=1024)
def _parse(description: str) -> Any:
    return _as_tuples(json.loads(description))


def _unpack(
    description: str, read: list[Tensor], written: list[Tensor], integers: list[int]
) -> tuple[Recipe, list[Any], Options]:
    (text, _, along, backward), rank, slots, options = _parse(description)
    lists = {"read": iter(read), "written": iter(written), "integers": iter(integers)}
    values = [
        next(lists[slot]) if isinstance(slot, str) else complex(*slot) if isinstance(slot, tuple) else slot
        for slot in slots
    ]
    over = None if rank is None else tuple(integers[len(integers) - rank :])
    return (text, over, along, backward), values, dict(options)


def _run_now(recipe: Recipe, values: list[Any], options: Options) -> tuple[Tensor, ...]:
    results = defined(recipe[0]).with_sizes(recipe[1], recipe[2]).call(tuple(values), options)
    return () if results is None else results if isinstance(results, tuple) else (results,)


@torch.library.custom_op("kiln::call", mutates_args={"written"})
def _writing_op(description: str, read: list[Tensor], written: list[Tensor], integers: list[int]) -> None:
    _run_now(*_unpack(description, read, written, integers))


# Autograd would turn gradients off around the op, and kiln could not refuse to drop them.
_library = torch.library.Library("kiln", "FRAGMENT")  # type: ignore[no-untyped-call]
for _key in ("AutogradCPU", "AutogradCUDA"):
    _library.impl("call", torch.library.fallthrough_kernel, _key)  # type: ignore[no-untyped-call]


@torch.library.custom_op("kiln::differentiable_call", mutates_args=())
def _differentiable_op(description: str, read: list[Tensor], integers: list[int]) -> list[Tensor]:
    return list(_run_now(*_unpack(description, read, [], integers)))


@_differentiable_op.register_fake
def _outputs_of_op(description: str, read: list[Tensor], integers: list[int]) -> list[Tensor]:
    recipe, values, options = _unpack(description, read, [], integers)
    return list(allocate(recipe, values, options["dtypes"]).values())


def _save_op(ctx: Any, inputs: tuple[str, list[Tensor], list[int]], output: list[Tensor]) -> None:
    recipe, values, options = _unpack(inputs[0], inputs[1], [], inputs[2])
    _gradients.check_backward(recipe, values)
    _gradients.save(ctx, recipe, values, output, options["deterministic"])
    ctx.read = [name for name, value in zip(ctx.names, values, strict=True) if isinstance(value, Tensor)]
    # PyTorch takes an empty list for one of tensors.
    ctx.for_integers = None if inputs[2] else []


def _gradients_of_op(ctx: Any, gradients: list[Tensor]) -> tuple[None, list[Tensor | None], Any]:
    found = _gradients.of_inputs(ctx, gradients, call)
    return None, [found.get(name) for name in ctx.read], ctx.for_integers


_differentiable_op.register_autograd(_gradients_of_op, setup_context=_save_op)


class _Differentiable(torch.autograd.Function):
    """For eager calls, which go through no op."""

    @staticmethod
    def forward(ctx: Any, recipe: Any, options: Options, *values: Any) -> tuple[Tensor, ...]:
        results = _run_now(recipe, list(values), options)
        _gradients.save(ctx, recipe, values, results, options["deterministic"])
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        found = _gradients.of_inputs(ctx, gradients, call)
        return None, None, *(found.get(name) for name in ctx.names)


def _record(recipe: Recipe, values: list[Any], dtypes: object, deterministic: bool) -> tuple[Tensor, ...]:
    parameters = defined(recipe[0]).parameters()
    is_pure = all(value is None for its, value in zip(parameters, values, strict=True) if its.is_written)
    # The recorded program may be given tensors that require gradients, though these don't.
    if recipe[3] is not None and is_pure:
        named = {parameters[place].name: dtype for place, dtype in missing_dtypes(recipe, values, dtypes).items()}
        description, read, _, integers = _pack(recipe, values, {"deterministic": deterministic, "dtypes": named})
        return tuple(_differentiable_op(description, read, integers))
    outputs = allocate(recipe, values, dtypes)
    values = [outputs.get(place, value) for place, value in enumerate(values)]
    _writing_op(*_pack(recipe, values, {"deterministic": deterministic}))
    return tuple(outputs.values())


def call(recipe: Recipe, positional: tuple[object, ...], named: Options) -> tuple[Tensor, ...]:
    """Gives the outputs that it has allocated."""
    values = defined(recipe[0]).in_order(tuple(positional), dict(named))
    dtypes = None if named.get("dtypes") is None else dict(named["dtypes"])
    options = {"deterministic": named.get("deterministic", False), "dtypes": dtypes}
    has_gradients = torch.is_grad_enabled() and any(map(_gradients.requires_grad, values))
    if has_gradients:
        _gradients.check_backward(recipe, values)
    if is_traced(values):
        return _record(recipe, values, **options)
    if not has_gradients:
        return _run_now(recipe, values, options)
    results: tuple[Tensor, ...] = _Differentiable.apply(recipe, options, *values)  # type: ignore[no-untyped-call]
    return results


# Dynamo then leaves it to the tracers that follow, which run Python as it is.
torch.compiler.allow_in_graph(call)  # type: ignore[no-untyped-call]
