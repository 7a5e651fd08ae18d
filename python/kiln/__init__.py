"""A JIT generator of CUDA tensor kernels, for the arrays of PyTorch, CuPy, JAX and NumPy."""

from ._errors import CacheMiss as CacheMiss
from ._errors import CompileError as CompileError
from ._errors import DeviceError as DeviceError
from ._errors import Error as Error
from ._errors import IndexError as IndexError
from ._errors import ShapeError as ShapeError
from ._errors import TypeError as TypeError
from ._errors import ValueError as ValueError
from ._kernel import Kernel as Kernel
from ._kernel import elementwise as elementwise
from ._kernel import rowwise as rowwise
from ._kiln import *  # noqa: F403
from ._kiln import __version__ as __version__
from ._workers import watch_workers as _watch_workers

_watch_workers()
