"""Lists, lengths and deterministic calls on PyTorch's tensors. KILN_TEST_DEVICE=cuda runs it on a GPU."""

import json
import os

import pytest
import torch

import kiln

DEVICE = os.environ.get("KILN_TEST_DEVICE", "cpu")
sgd = kiln.elementwise("sgd", "T grad, float lr -> inout T p", "p -= lr * grad;")
total = kiln.rowwise("total", "T x, length<1> n -> row T y", "y = sum(x);")


def ones(*shape, **options):
    return torch.ones(shape, device=DEVICE, **options)


def test_each_takes_lists_and_tuples_and_bumps_every_version():
    params = [ones(3), ones(2, 2, dtype=torch.bfloat16), ones(0)]
    sgd.each(tuple(torch.ones_like(p) for p in params), [0.5, 0.25, 1], params)
    assert [p.flatten().tolist() for p in params] == [[0.5] * 3, [0.75] * 4, []]
    assert [p._version for p in params] == [1, 1, 1]
    sgd.each(kiln.Context(DEVICE), [1.0], 0.5, params[:1])
    assert params[0].tolist() == [0] * 3


def test_each_refuses_what_a_plain_call_would():
    params = [ones(3), ones(3, requires_grad=True)]
    with pytest.raises(ValueError, match="requires gradients"):
        sgd.each([1.0, 1.0], 0.5, params)
    with pytest.raises(TypeError, match="or a list or tuple of those"):
        sgd.each([1.0, 1.0], 0.5, iter(params))
    with pytest.raises(TypeError, match="call each"):
        sgd([1.0, 1.0], 0.5, params)
    with pytest.raises(TypeError, match="position 1"):
        sgd.each([1.0, 1.0], 0.5, [params[0], None])
    assert params[0].tolist() == [1] * 3


def test_a_recording_has_a_line_for_each_kernel_of_a_list(changed_settings, tmp_path):
    changed_settings.record = tmp_path / "calls.jsonl"
    kiln.configure(changed_settings)
    params = [ones(size) for size in range(8, 40)] + [ones(8, dtype=torch.float64)]
    sgd.each([1.0] * len(params), 0.5, params, deterministic=True)
    lines = [json.loads(line) for line in (tmp_path / "calls.jsonl").read_text().splitlines()]
    assert [(line["args"][2], line["each"], line["deterministic"]) for line in lines] == [
        ("f32:8", True, True),
        ("f64:8", True, True),
    ]


def test_a_recording_has_a_line_for_an_expression_that_all_positions_share(changed_settings, tmp_path):
    changed_settings.record = tmp_path / "calls.jsonl"
    kiln.configure(changed_settings)
    sgd.each([1.0, 1.0], kiln.amax(ones(5)), [ones(8), ones(8)])
    shared, member = (json.loads(line) for line in (tmp_path / "calls.jsonl").read_text().splitlines())
    assert (shared["op"], shared["out"], member["args"][1]) == ("amax", "f32", "f32")


def added_to_256(add):
    """Each 1 is lost if the sum is rounded at each update."""
    target = ones(1, dtype=torch.bfloat16) * 256
    add(target, 0, torch.zeros(4, dtype=torch.int64, device=DEVICE), ones(4, dtype=torch.bfloat16))
    kiln.synchronize()
    return target.item()


def test_deterministic_comes_from_the_call_the_context_or_pytorch():
    context = kiln.Context(DEVICE, deterministic=True)
    assert context.deterministic
    assert added_to_256(kiln.index_add_) == 256
    assert added_to_256(lambda *arguments: kiln.index_add_(*arguments, deterministic=True)) == 260
    assert added_to_256(lambda *arguments: kiln.index_add_(context, *arguments)) == 260
    torch.use_deterministic_algorithms(True)
    try:
        assert added_to_256(kiln.index_add_) == 260
    finally:
        torch.use_deterministic_algorithms(False)
    assert added_to_256(kiln.index_add_) == 256


def test_explain_shows_what_deterministic_changes():
    def reason(**options):
        x = ones(2, 20000)
        return kiln.explain("sm_90", lambda dry: dry.eval(kiln.sum(x, [1])), **options)[0].schedule

    assert "depend on nothing else" in reason(deterministic=True)
    assert "depend on nothing else" not in reason()
    torch.use_deterministic_algorithms(True)
    try:
        assert "depend on nothing else" in reason()
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.skipif(DEVICE == "cpu", reason="needs KILN_TEST_DEVICE=cuda")
def test_a_graph_of_a_list_follows_the_lengths_that_it_finds():
    xs, n = [ones(2, size) for size in (100, 5000, 40000)], ones(2, 1, dtype=torch.int32)
    ys = [ones(2) for _ in xs]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total.each(xs, n, ys)
    for lengths in ([0, 100], [37, 5]):
        n.copy_(torch.tensor(lengths)[:, None])
        graph.replay()
        assert [y.tolist() for y in ys] == [lengths] * 3
