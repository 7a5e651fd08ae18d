"""Is checked by mypy against the installed stubs. Each `type: ignore` is an error unless the stubs refuse its line."""

import numpy as np
from typing_extensions import assert_type

import kiln


def calls(context: kiln.Context) -> None:
    x, index = np.zeros((2, 3)), np.array([0])
    assert_type(kiln.lerp(x, x, np.float32(0.25)) * 2 < x, kiln.Expr)
    assert_type(context.eval(kiln.cast(x, np.float16)).transpose(0, 1).shape, tuple[int, ...])
    kiln.eval(x, stream=0)
    assert_type(context.eval([kiln.cat([x, x]).flip(0), x]), list[kiln.Tensor])
    kiln.assign([(x, kiln.arange(0, 3)), (index, 1)])
    assert_type(kiln.explain("sm_90", calls)[0].source, str)
    kiln.index_fill_(x, 0, index, -1.0, bounds="clamp")
    kiln.index_fill_(context, context.empty([2], "f32"), 0, index, -1.0)
    kiln.elementwise("copy", "T x -> T y", "y = x;").over((2, 3))(context, x, None)
    kiln.elementwise("scale", "T x, T w = 1 -> T y", "y = x * w;").each([x, 2], None, (x, x), deterministic=True)
    np.from_dlpack(context.eval(x))

    kiln.add(x, "one")  # type: ignore[arg-type]
    kiln.take(x, index, bounds="ignore")  # type: ignore[arg-type]
    kiln.assign(kiln.neg(x), 1)  # type: ignore[call-overload]
    kiln.gather(x, index)  # type: ignore[arg-type, call-arg]
    try:
        kiln.synchronize()
    except kiln.IndexError as error:
        assert_type(error.position, int)
