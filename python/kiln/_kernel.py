"""kiln.Kernel. It is written in Python so that torch.compile can see into a call."""

import os
import sys
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias

from . import _errors
from ._kiln import Context, _Kernel
from ._types import Dims, ListOrOne, Operand

# Plain tuples, which pickle and which a tracer takes for constants. A Text has the first arguments of a _Kernel.
Text: TypeAlias = tuple[bool, str, str, str, str, bool, tuple[str, ...]]
Sizes: TypeAlias = tuple[SupportsIndex, ...] | None
# A text, over(), along(), and the Recipe of the backward kernel.
Recipe: TypeAlias = tuple[Text, Sizes, Sizes, "Recipe | None"]
Folders: TypeAlias = Iterable[str | os.PathLike[str]]


def _is_compiling() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_dynamo_compiling()


def _has_symbols(sizes: Sizes) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and sizes is not None and any(isinstance(size, torch.SymInt) for size in sizes)


def _are_for_pytorch(positional: tuple[object, ...], named: dict[str, object]) -> bool:
    """Whether they are only PyTorch's tensors and numbers, with no context or stream."""
    torch = sys.modules.get("torch")
    if torch is None or named.get("stream") is not None:
        return False
    values = [*positional, *[value for name, value in named.items() if name != "dtypes"]]
    plain = (torch.Tensor, torch.SymInt, torch.SymFloat, int, float, complex, type(None))
    return all(isinstance(value, plain) for value in values) and any(
        isinstance(value, torch.Tensor) for value in values
    )


def _sizes_of(dims: Dims) -> Sizes:
    return tuple(dims) if hasattr(dims, "__len__") else (dims,)  # type: ignore[arg-type]


class Kernel:
    """A kernel of your own, from elementwise() or rowwise(). It can be copied and pickled."""

    def __init__(self, recipe: Recipe, like: _Kernel | None = None) -> None:
        self._recipe = recipe
        is_traced = _is_compiling() or _has_symbols(recipe[1])
        self._needs_pytorch = is_traced or recipe[3] is not None
        self._native = None if is_traced else self._define(like)

    def __call__(self, /, *positional: Context | Operand | None, **named: Any) -> Any:
        """Takes a context or none, and then the arguments, in signature order or by name.

        Outputs that are left out are allocated and returned: the only one, or a tuple. The options are `dtypes`, a dict
        for those outputs, `stream` and `deterministic`.
        """
        if (self._needs_pytorch or _is_compiling()) and _are_for_pytorch(positional, named):
            return self._call_in_pytorch(positional, named)
        try:
            return (self._native or self._define()).call(positional, named)
        except (_errors.ValueError, _errors.TypeError):
            if not (_are_for_pytorch(positional, named) and _is_traced([*positional, *named.values()])):
                raise
        return self._call_in_pytorch(positional, named)

    def each(self, /, *positional: Context | ListOrOne, **named: Any) -> None:
        """Runs the kernel once for each position in its lists."""
        (self._native or self._define()).each(positional, named)

    def over(self, shape: Dims) -> "Kernel":
        """This kernel, run over a shape: for when no operand gives the call its shape."""
        text, _, along, backward = self._recipe
        return Kernel((text, _sizes_of(shape), along, backward), self._native)

    def along(self, dims: Dims) -> "Kernel":
        """This rowwise kernel, with rows that run along these dimensions instead of the last."""
        text, over, _, backward = self._recipe
        return Kernel((text, over, _sizes_of(dims), backward), self._native)

    def with_backward(self, backward: "Kernel") -> "Kernel":
        """This kernel, with one that gives PyTorch's autograd its gradients.

        That one's inputs are named as this one's inputs and outputs, or grad_OUTPUT. Its outputs are named grad_INPUT.
        """
        text, over, along, _ = self._recipe
        return Kernel((text, over, along, backward._recipe), self._native)

    def __reduce__(self) -> tuple[type["Kernel"], tuple[Recipe]]:
        return Kernel, (self._recipe,)

    def __repr__(self) -> str:
        is_rowwise, name, signature, *_ = self._recipe[0]
        return f"kiln.{'rowwise' if is_rowwise else 'elementwise'}({name!r}, {signature!r}, ...)"

    def _define(self, like: _Kernel | None = None) -> _Kernel:
        text, over, along, _ = self._recipe
        self._native = (like or defined(text)).with_sizes(over, along)
        return self._native

    def _call_in_pytorch(self, positional: tuple[object, ...], named: dict[str, Any]) -> Any:
        from . import tracing

        results = tracing.call(self._recipe, positional, named)
        return None if not results else results[0] if len(results) == 1 else results


Kernel.__module__ = "kiln"
_latest: dict[Text, _Kernel] = {}


def defined(text: Text) -> _Kernel:
    """The kernel that was last defined with that text, whose headers are those of its first use."""
    return _latest.get(text) or _define_afresh(text)


def _define_afresh(text: Text) -> _Kernel:
    if len(_latest) >= 1024:
        _latest.clear()
    _latest[text] = native = _Kernel(*text)
    return native


def _is_traced(values: list[object]) -> bool:
    from ._pytorch import is_traced

    return is_traced(values)


def _kernel_of(text: Text) -> Kernel:
    return Kernel((text, None, None, None), None if _is_compiling() else _define_afresh(text))


def elementwise(
    name: str, signature: str, body: str, *, preamble: str = "", fast_math: bool = False, include_dirs: Folders = ()
) -> Kernel:
    """Defines a kernel whose body runs once for each element."""
    return _kernel_of((False, name, signature, body, preamble, fast_math, _folder_names(include_dirs)))


def rowwise(
    name: str, signature: str, body: str, *, preamble: str = "", fast_math: bool = False, include_dirs: Folders = ()
) -> Kernel:
    """Defines a kernel whose body may also reduce over its element's row."""
    return _kernel_of((True, name, signature, body, preamble, fast_math, _folder_names(include_dirs)))


def _folder_names(folders: Folders) -> tuple[str, ...]:
    if isinstance(folders, str):
        raise _errors.TypeError("include_dirs is one string, but must be a list of folders")
    return tuple([os.fspath(folder) for folder in folders])
