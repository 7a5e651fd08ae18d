"""A test that runs kiln's programs in a directory of its own, with a home, a cache and no other settings."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KILN_BUILD_DIR", SOURCE / "build/release")).resolve()
TOOL = BUILD / "bin/kernel-cache"
CASES = BUILD / "bin/kiln-cases"


def pointwise_case(op="neg", dtype="f32", count=8, stride=1):
    """A manifest line with data and an expected result, as kiln-cases runs them."""
    data = [i % 7 - 3 for i in range(count * stride)]
    function = {"neg": lambda x: -x, "abs": abs, "square": lambda x: x * x}[op]
    return {
        "op": op,
        "args": [{"tensor": f"{dtype}:{count}:{stride}", "data": data}],
        "out": f"{dtype}:{count}",
        "expect": [function(x) for x in data[::stride]],
    }


def kernel_case(name="scale", body="y *= k;", expect=(3, 6), **options):
    """The same for a user's kernel, with k = 3 and y = [1, 2]."""
    arguments = [3, {"tensor": "f32:2", "data": [1, 2]}]
    line = {"elementwise": name, "signature": "float k -> inout T y", "body": body, "args": arguments}
    return line | options | {"expect": list(expect)}


def json_lines(lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


def mode_of(path):
    return path.stat().st_mode & 0o777


class Sandbox(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory(prefix="kiln-test-")
        self.addCleanup(directory.cleanup)
        self.root = Path(directory.name).resolve()
        self.cache = self.root / "cache"
        (self.root / "tmp").mkdir()
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if name in ("KILN_NVRTC", "KILN_CXX") or not name.startswith(("KILN_", "XDG_"))
        }
        self.environment.update(HOME=self.root / "home", TMPDIR=self.root / "tmp", KILN_CACHE_DIR=self.cache)
        # So that a machine with a GPU behaves as one without.
        self.environment.update(CUDA_VISIBLE_DEVICES="")

    def start(self, *command, umask=0o022, **settings):
        """Each keyword is an environment variable, and None unsets it."""
        environment = {name: str(value) for name, value in (self.environment | settings).items() if value is not None}
        process = subprocess.Popen(
            [str(word) for word in command],
            cwd=self.root,
            env=environment,
            umask=umask,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status=0, given=""):
        out, err = process.communicate(given, timeout=300)
        self.assertEqual(process.returncode, status, f"{process.args}\n{out[-2000:]}\n{err[-2000:]}")
        return subprocess.CompletedProcess(process.args, status, out, err)

    def tool(self, *arguments, status=0, given="", **settings):
        return self.finish(self.start(TOOL, *arguments, **settings), status, given)

    def report(self, *arguments, **settings):
        return json.loads(self.tool(*arguments, "--json", **settings).stdout)

    def precompile(self, lines, *arguments, **settings):
        return self.tool("precompile", "-", *arguments, given=json_lines(lines), **settings)

    def program(self, cases):
        """The command of a program that makes those calls in order on cpu, and exits with 1 if a result is wrong."""
        with tempfile.NamedTemporaryFile("w", dir=self.root / "tmp", delete=False) as file:
            file.write(json_lines(cases))
        return [CASES, "--device", "cpu", "-j", "1", file.name]

    def run_program(self, cases, status=0, **settings):
        return self.finish(self.start(*self.program(cases), **settings), status)

    def watch_compiler(self, before=""):
        """Counts compiles from now on, without asking kiln. `before` is shell code to run at the start of each."""
        script = self.root / "tmp/compiler"
        compiler = os.environ.get("KILN_CXX") or "c++"
        script.write_text(f'#!/bin/sh\necho >>"$0.log"\n{before}\nexec {compiler} "$@"\n')
        script.chmod(0o755)
        script.with_suffix(".log").write_text("")
        self.environment["KILN_CXX"] = script

    def compiles(self):
        return len((self.root / "tmp/compiler.log").read_text())

    def entries(self, directory=None):
        return sorted((directory or self.cache).glob("*.kiln"))
