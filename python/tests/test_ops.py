"""Ops reach the C++ API with the right arguments. What they compute is tested there."""

import operator
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import kiln


def value_of(expr):
    return np.from_dlpack(kiln.Context("cpu").eval(expr)).tolist()


def test_every_documented_op_is_a_function_with_a_stub():
    page = (Path(__file__).parents[2] / "docs/ops.md").read_text()
    tables = "".join(re.findall(r"^\| Ops \| Dtypes .*\n((?:\|.*\n)+)", page, re.MULTILINE))
    names = {name for row in tables.splitlines() for name in re.findall(r"`(\w+)[(`]", row.split("|")[1])}
    stubs = Path(kiln.__file__).with_name("_kiln.pyi").read_text()
    assert {"lerp", "index_fill_", "bitwise_xor"} <= names
    views = {name for name in names if hasattr(kiln.Expr, name)}
    assert {name for name in views if f"    def {name}(self" not in stubs} == set()
    names -= views
    assert {name for name in names if not callable(getattr(kiln, name, None)) or f"\ndef {name}(" not in stubs} == set()


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "and_",
        "or_",
        "xor",
        "lshift",
        "rshift",
        "lt",
        "ge",
        "eq",
        "ne",
        "le",
        "gt",
    ],
)
def test_operators_work_with_an_array_on_either_side(name):
    apply = getattr(operator, name)
    a, b = np.int32([6, 1, 4]), np.int32([4, 2, 4])
    assert value_of(apply(kiln.from_dlpack(a), b)) == apply(a, b).tolist()
    assert value_of(apply(a, kiln.from_dlpack(b))) == apply(a, b).tolist()


def test_unary_operators_work():
    x = kiln.from_dlpack(np.int32([-2, 3]))
    assert value_of(~abs(x) * 10 + -x) == [-28, -43]


def test_expr_has_no_truth_value():
    with pytest.raises(kiln.TypeError):
        bool(kiln.neg(1))


def test_numpy_does_not_take_a_result_for_an_object():
    for result in kiln.neg(1), kiln.eval(kiln.neg(1)):
        with pytest.raises(kiln.TypeError, match="from_dlpack"):
            np.asarray(result)


def test_numbers_are_weak_and_exact():
    half = np.float16([1])
    for number in (True, 3, 0.5, np.float64(0.5), np.float32(0.5), np.int64(3), np.bool_(True)):
        assert kiln.mul(half, number).dtype == kiln.DType.f16
    assert kiln.eq(np.array([True]), True).dtype == kiln.add(np.array([True]), True).dtype == kiln.DType.boolean
    assert value_of(kiln.mul(half, 2j)) == [2j]
    assert value_of(kiln.sub(np.uint64([0]), 2**64 - 1)) == [1]
    for number in (2**64, -(2**63) - 1):
        with pytest.raises(kiln.ValueError, match="other is an integer that does not fit 64 bits"):
            kiln.add(half, number)


def test_arguments_go_by_position_or_by_name():
    x, index = np.arange(6.0).reshape(2, 3), np.array([-1, 5])
    assert value_of(kiln.index_select(x, 1, index, "clamp")) == [[0, 2], [3, 5]]
    assert value_of(kiln.index_select(index=index, bounds="skip", dim=1, input=x)) == [[0, 0], [0, 0]]
    assert value_of(kiln.clamp(x[0], max=1)) == value_of(kiln.clamp(x[0], None, 1)) == [0, 1, 1]
    assert value_of(kiln.gelu(x[0], approximate="tanh")) != value_of(kiln.gelu(x[0]))
    kiln.scatter_reduce_(x[0], 0, np.array([2, 2]), np.array([3.0, 4.0]), "prod")
    assert x[0].tolist() == [0, 1, 24]


X = np.zeros(3)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (kiln.ShapeError, r"lerp: end has shape \[4\]", lambda: kiln.lerp(X, np.zeros(4), 0.5)),
        (kiln.ShapeError, "32", lambda: kiln.from_dlpack(np.zeros([1] * 33))),
        (kiln.TypeError, "add: other is of type list", lambda: kiln.add(X, [1, 2, 3])),
        (kiln.TypeError, "add: other is missing", lambda: kiln.add(X)),
        (kiln.TypeError, "add: takes 2 arguments", lambda: kiln.add(X, X, X)),
        (kiln.TypeError, "add: input is given twice", lambda: kiln.add(X, X, input=X)),
        (kiln.TypeError, 'did you mean "bounds"', lambda: kiln.take(X, 0, bound="clamp")),
        (kiln.TypeError, 'no parameter "stream"', lambda: kiln.add(X, X, stream=0)),
        (kiln.TypeError, "gather: dim is of type float", lambda: kiln.gather(X, 0.0, X)),
        (kiln.TypeError, "must be a tensor", lambda: kiln.assign(kiln.neg(X), 1)),
        (kiln.TypeError, "not defined for f64", lambda: kiln.bitwise_not(X)),
        (kiln.TypeError, "how many bits", lambda: kiln.cast(X, float)),
        (kiln.TypeError, "stream is of type str", lambda: kiln.assign(X, 0, stream="main")),
        (kiln.TypeError, "not both", lambda: kiln.masked_fill_(kiln.Context("cpu"), X, X > 0, 0, stream=0)),
        (kiln.ValueError, "does not fit u8", lambda: kiln.assign(np.uint8([0]), 256)),
        (kiln.ValueError, "not one of", lambda: kiln.take(X, 0, bounds="ignore")),
        (kiln.DeviceError, "gpu", lambda: kiln.Context("gpu")),
        (kiln.DeviceError, "cuda:0", lambda: kiln.assign(X, kiln.Tensor.wrap(256, "f64", [3], [1], "cuda:0"))),
    ],
)
def test_mistakes_raise_kilns_errors(error, message, call):
    with pytest.raises(error, match=message):
        call()


def test_errors_are_pythons_too():
    assert all(issubclass(getattr(kiln, error.__name__), error) for error in (TypeError, ValueError, IndexError))
    assert issubclass(kiln.CacheMiss, kiln.Error)
    assert issubclass(kiln.Error, RuntimeError)


@pytest.mark.parametrize("report", [kiln.synchronize, kiln.check])
def test_bad_index_writes_nothing_and_is_raised_once(report):
    x = np.zeros((3, 2), np.float32)
    kiln.index_fill_(x, 0, np.array([0, 7]), -1.0)
    with pytest.raises(IndexError, match="index 7 is out of range") as caught:
        report()
    error = pickle.loads(pickle.dumps(caught.value))
    assert type(error) is kiln.IndexError
    assert (error.op, error.argument, error.index) == ("index_fill_", "index", 7)
    assert (error.dim, error.size, error.position) == (0, 3, 1)
    report()
    assert not x.any()
    kiln.index_fill_(x, 0, np.array([0, 7]), -1.0, bounds="clamp")
    assert x[:, 0].tolist() == [-1, 0, -1]


def test_context_has_its_own_mode_and_error_record():
    x, index = np.zeros(3), np.array([4])
    wrapping, checking = kiln.Context("cpu", bounds="wrap"), kiln.Context(" CPU:0 ")
    assert (wrapping.device, wrapping.stream, wrapping.bounds, checking.bounds) == ("cpu", 0, "wrap", "check")
    kiln.index_fill_(wrapping, x, 0, index, 1)
    wrapping.assign(x[:1], kiln.take(x, index) + 1)
    assert wrapping.download(wrapping.eval(kiln.take(x, index))).tolist() == [1]
    kiln.index_fill_(checking, x, 0, index, 5)
    kiln.synchronize()
    wrapping.synchronize()
    with pytest.raises(kiln.IndexError):
        checking.download(x)
    checking.check()
    assert x.tolist() == [2, 1, 0]


def test_an_expr_has_views():
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    viewed = kiln.neg(x).permute([2, 0, 1]).slice(0, 1, 4, step=2).flip(-1).select(1, 1).transpose(0, 1).reshape([-1])
    assert value_of(viewed) == (-x).transpose(2, 0, 1)[1::2, 1, ::-1].T.ravel().tolist()
    assert value_of(viewed.unsqueeze(0).expand([2, -1])) == [value_of(viewed)] * 2


def test_cat_stack_and_arange():
    a, b = np.int32([[1, 2]]), np.float32([[0.5, 4]])
    assert value_of(kiln.cat([a, kiln.neg(b)])) == [[1, 2], [-0.5, -4]]
    assert value_of(kiln.stack((a, b), dim=-1)) == [[[1, 0.5], [2, 4]]]
    assert value_of(kiln.arange(5, 0, step=-2)) == [5, 3, 1]
    assert value_of(kiln.arange(3)) == [0, 1, 2]
    with pytest.raises(TypeError, match="a list or tuple"):
        kiln.cat(a)
    with pytest.raises(TypeError, match=r"inputs\[1\] is of type NoneType"):
        kiln.cat([a, None])


def test_several_values_are_one_call():
    a, b = np.float32([1, 2]), np.float32([3, 5])
    kiln.assign([(a, b), (b, kiln.neg(a))])
    assert [a.tolist(), b.tolist()] == [[3, 5], [-1, -2]]
    least, most = kiln.eval([kiln.amin(a), kiln.amax(a)])
    assert [np.from_dlpack(least).item(), np.from_dlpack(most).item()] == [3, 5]
    context = kiln.Context("cpu")
    context.assign([(a, 7), (b, a)])
    assert [context.download(value).tolist() for value in context.eval((a, b))] == [[7, 7], [3, 5]]
    assert len(kiln.explain("sm_90", lambda dry: dry.eval([kiln.amin(a), kiln.amax(a)]))) == 1
    assert kiln.eval([]) == []
    with pytest.raises(kiln.TypeError, match="for several"):
        kiln.assign([a, b], [b, a])


@pytest.mark.parametrize("pairs", [np.zeros(2), [np.zeros(2)], [(np.zeros(2),)], [(np.zeros(2), None)], [(1, 1)]])
def test_assign_refuses_what_is_no_list_of_pairs(pairs):
    with pytest.raises(kiln.TypeError, match="assign"):
        kiln.assign(pairs)


def test_orderings_give_pairs_and_take_named_options():
    x = np.float32([[3, 9, 5], [4, 1, 4]])
    values, indices = kiln.topk(x, 2)
    assert [value_of(values), value_of(indices)] == [[[9, 5], [4, 4]], [[1, 2], [0, 2]]]
    least = kiln.eval(kiln.topk(x, k=1, dim=0, largest=False))
    assert [np.from_dlpack(part).tolist() for part in least] == [[[3, 1, 4]], [[0, 1, 1]]]
    assert value_of(kiln.sort(x, descending=True)[0]) == [[9, 5, 3], [4, 4, 1]]
    assert value_of(kiln.argsort(x, 0)) == [[0, 1, 1], [1, 0, 0]]


def test_draws_take_shapes_seeds_and_named_options():
    drawn = np.array(value_of(kiln.rand((2, 8), 2**64 - 1, offset=3)))
    assert drawn.tolist() == value_of(kiln.rand([2, 8], np.int64([-1]), 3))
    assert value_of(kiln.dropout(np.ones((2, 8), "f"), 0.5, -1, 3)) == (2.0 * (drawn >= 0.5)).tolist()
    assert value_of(kiln.sample(drawn, 1, top_k=1)) == drawn.argmax(1).tolist()
    with pytest.raises(kiln.ValueError, match=r"top_p is 1\.5, but must be from 0 to 1"):
        kiln.sample(drawn, 1, top_p=1.5)
