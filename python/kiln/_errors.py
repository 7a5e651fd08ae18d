"""The classes of kiln/error.h. Those that Python has a name for are its exception of that name too."""

import builtins


class Error(RuntimeError):
    """The base of everything kiln raises. A call that is refused has written nothing."""


class ShapeError(Error):
    """Shapes that don't fit together, or a dimension that isn't there."""


class TypeError(Error, builtins.TypeError):
    """A dtype, or a kind of argument, that the op doesn't take."""


class ValueError(Error, builtins.ValueError):
    """A number that doesn't fit, an output that can't be written, or a limit exceeded."""


class CompileError(Error):
    """A mistake in a kernel's signature or body, or no compiler to build it with."""


class DeviceError(Error):
    """A device that isn't there, operands on different devices, or a failure of the driver."""


class CacheMiss(Error):  # noqa: N818
    """A call needs a kernel that is in no bundle or cache, and compiling is off."""


class IndexError(Error, builtins.IndexError):
    """An index out of range, found on the device. Raised by synchronize(), download() and check()."""

    op: str
    """The op, or the name of your kernel."""
    argument: str
    """The argument that held the index, or the table that was indexed."""
    index: int
    """The index. A u64 of 2**63 or more is negative here; the message gives its value."""
    dim: int
    """The dimension that was indexed."""
    size: int
    """The size of that dimension."""
    position: int
    """The row-major place in the index tensor, or in your kernel's shape."""


# Tracebacks and pickles then use the public name.
for _error in (Error, *Error.__subclasses__()):
    _error.__module__ = "kiln"
