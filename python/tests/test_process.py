"""The module as a guest in a process: threads, exit, symbols, and what pip put beside it."""

import importlib.metadata
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import kiln
from kiln._nvrtc import find_nvrtc


def run(*command, status=0):
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == status, result.stdout + result.stderr
    return result


@pytest.mark.parametrize("precompiling", [False, True])
def test_other_threads_run_while_a_kernel_compiles(changed_settings, tmp_path, precompiling):
    # A compiler that goes on only once this thread has answered it, which takes the GIL.
    asked, answered, compiler = tmp_path / "asked", tmp_path / "answered", tmp_path / "c++"
    compiler.write_text(
        f"#!/bin/sh\ntouch '{asked}'\n"
        f"for i in $(seq 3000); do [ -e '{answered}' ] && exec c++ \"$@\"; sleep 0.01; done\nexit 1\n"
    )
    compiler.chmod(0o755)
    changed_settings.host_compiler = compiler
    kiln.configure(changed_settings)
    y = np.zeros(1)
    kernel = kiln.elementwise(f"slow_{precompiling}", "-> T y", "y = 5;")
    with ThreadPoolExecutor() as pool:
        call = (
            pool.submit(kiln.precompile, "cpu", lambda dry: kernel(dry, y)) if precompiling else pool.submit(kernel, y)
        )
        while not asked.exists() and not call.done():
            os.sched_yield()
        answered.touch()
        call.result()
    assert asked.exists()
    assert y[0] == (0 if precompiling else 5)


def test_threads_share_the_module():
    def count(start):
        x = np.full(64, start)
        for _ in range(200):
            kiln.assign(x, kiln.eval(kiln.add(x, 1)))
        return set(x.tolist())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [{200}, {201}, {202}, {203}]


@pytest.mark.parametrize(
    ("calls", "status"),
    [
        ("kept = np.from_dlpack(kiln.from_dlpack(x)), kiln.eval(bad), kiln.Context()", 1),
        ("kept = kiln.Context('cpu'); kept.assign(x, bad)", 1),
        ("kiln.Context('cpu').assign(x, bad)", 1),
        ("atexit.register(kiln.assign, x, bad)", 1),
        ("kiln.assign(x, bad); raise SystemExit(3)", 3),
    ],
)
def test_process_that_ends_with_a_fault_unreported_prints_it_and_fails(calls, status):
    script = (
        f"import atexit, kiln, numpy as np; x = np.zeros(1); bad = kiln.take(x, np.array([9])); print('out'); {calls}"
    )
    result = run(sys.executable, "-c", script, status=status)
    (line,) = result.stderr.splitlines()
    assert "index 9 is out of range" in line
    assert result.stdout == "out\n"


@pytest.mark.parametrize("start_method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("parents_import", ["import kiln", ""])
def test_worker_that_ends_with_a_fault_unreported_fails(tmp_path, start_method, parents_import):
    script = tmp_path / "parent.py"
    script.write_text(f"""
import multiprocessing, numpy as np
{parents_import}

def work(index):
    import kiln
    kiln.index_add_(np.zeros(4), 0, np.array([index]), 1.0)

if __name__ == "__main__":
    for index in (3, 9):
        worker = multiprocessing.get_context("{start_method}").Process(target=work, args=(index,))
        worker.start()
        worker.join()
        print(worker.exitcode)
""")
    result = run(sys.executable, script)
    assert result.stdout.split() == ["0", "1"]
    assert result.stderr.count("index 9") == 1


def test_forked_child_does_not_answer_for_its_parents_fault():
    kiln.eval(kiln.take(np.zeros(1), np.array([9])))
    child = multiprocessing.get_context("fork").Process(target=kiln.check)
    child.start()
    child.join()
    assert child.exitcode == 0
    with pytest.raises(kiln.IndexError):
        kiln.check()


def test_next_call_or_export_raises_a_bad_index_and_does_nothing():
    x, context = np.zeros(2), kiln.Context("cpu")
    bad, own = kiln.take(x, np.array([9])), context.upload(x)
    for fail, following in [
        (kiln.eval, lambda: kiln.assign(x, 1.0)),
        (kiln.eval, lambda: np.from_dlpack(kiln.from_dlpack(x))),
        (context.eval, lambda: context.assign(x, 1.0)),
        (context.eval, lambda: np.from_dlpack(own)),
    ]:
        fail(bad)
        with pytest.raises(kiln.IndexError, match="index 9"):
            following()
        assert not x.any()
        np.from_dlpack(own)


def test_import_brings_no_library_and_no_compiler():
    script = """
import sys, kiln
assert not {"numpy", "torch", "cupy", "jax"} & set(sys.modules)
assert not any(name in open("/proc/self/maps").read() for name in ("libnvrtc", "libcuda", "libLLVM"))
"""
    run(sys.executable, "-c", script)


def test_module_exports_only_its_entry_point():
    # A visible LLVM symbol could be bound to the LLVM in Triton or JAX.
    symbols = run("nm", "--dynamic", "--just-symbols", "--defined-only", kiln._kiln.__file__).stdout.split()
    assert symbols == ["PyInit__kiln"]
    assert "llvm" not in run("nm", "--dynamic", kiln._kiln.__file__).stdout.lower()


def test_pips_nvrtc_compiles_for_the_module_and_the_tool():
    script = """
import kiln
kiln.precompile("sm_90", lambda dry: dry.eval(dry.empty([8], "f16") * 3))
print(kiln.settings().nvrtc, *{line.split()[-1] for line in open("/proc/self/maps") if "libnvrtc.so" in line})
"""
    named, loaded = run(sys.executable, "-c", script).stdout.split()
    assert Path(named).samefile(loaded)
    assert Path(named).is_relative_to(sys.prefix)
    tool = Path(sys.executable).with_name("kernel-cache")
    assert named in subprocess.run([tool, "doctor"], capture_output=True, text=True).stdout
    assert ".entry" in run(tool, "dump", "neg", "f32:8", "--arch", "sm_90", "--emit", "ptx").stdout


@pytest.mark.parametrize(("driver", "expected"), [(0, ".13"), (11, None), (12, ".12"), (13, ".13"), (14, ".13")])
def test_nvrtc_is_the_newest_that_the_driver_runs(monkeypatch, tmp_path, driver, expected):
    for name in ("cuda_nvrtc/lib/libnvrtc.so.12", "cu13/lib/libnvrtc.so.13"):
        (tmp_path / "nvidia" / name).parent.mkdir(parents=True)
        (tmp_path / "nvidia" / name).touch()
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    found = find_nvrtc(driver)
    assert (found and Path(found).suffix) == expected


def test_wheel_has_its_version_and_the_notices_of_what_it_links():
    assert importlib.metadata.version("kiln") == kiln.__version__
    notices = {file.stem: file.read_text() for file in importlib.metadata.files("kiln") if "licenses" in file.parts}
    assert set(notices) == {"LLVM", "fmt", "nlohmann-json", "CLI11", "Boost.Context", "nanobind", "robin-map"}
    assert all("warrant" in text.lower() for text in notices.values())
